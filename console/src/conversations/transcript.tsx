// A conversation's messages, grouped by turn, with each turn's trace.

import { useLayoutEffect, useRef, useState } from "preact/hooks";
import type { Api } from "../api/client";
import { describeAttachment, describeContent } from "../trace/content";
import { ChatMarkup } from "../trace/markup";
import { listStaffActions } from "../trace/skill";
import { describeStaffAction, describeStaffCommand, Trace, TraceLineList } from "../trace/trace";
import { filterVariants, parseVariant } from "../trace/variants";
import { formatCount, formatDate, formatTime, humanizeName } from "../ui/format";
import { Icon } from "../ui/icon";

const AUTO_SCROLL_THRESHOLD_PX = 120;

function Message({
  from,
  author,
  at,
  text,
  options = [],
  file,
}: {
  from: Api["MessageAuthor"];
  author?: string;
  at: string;
  text: string;
  options?: Api["ReplyOption"][];
  file?: { href: string; name: string };
}) {
  return (
    <div class={`message by-${from}`}>
      <p class="pre-wrap" dir="auto">
        {from === "engine" ? <ChatMarkup text={text} /> : text}
      </p>
      {file && (
        <a class="pre-wrap" href={file.href} target="_blank" rel="noreferrer">
          {file.name}
        </a>
      )}
      {options.length > 0 && (
        <ul aria-label="Options">
          {options.map(({ id, title }) => (
            <li key={id}>{title}</li>
          ))}
        </ul>
      )}
      <small>
        {author ? `${author} · ` : <span class="visually-hidden">Customer, </span>}
        <time dateTime={at}>{formatTime(at)}</time>
      </small>
    </div>
  );
}

/** Renders the trace only when expanded, because a conversation can have hundreds of turns. */
function TurnTrace({ events }: { events: Api["TraceEvent"][] }) {
  const [isOpen, setIsOpen] = useState(false);
  const step = filterVariants(events, "step").at(-1);
  const modelCallCount = filterVariants(events, "model").length;
  const writes = filterVariants(events, "wrote");
  const summaryParts = [
    step && `${humanizeName(step.procedure)}, step ${step.step}`,
    ...writes.map((write) => `ran ${humanizeName(write.action)}`),
    modelCallCount > 0 && formatCount(modelCallCount, "model call"),
  ];
  return (
    <details class="turn-trace" onToggle={(event) => setIsOpen(event.currentTarget.open)}>
      <summary>
        <Icon name="branch" />
        {["Trace", ...summaryParts].filter(Boolean).join(" · ")}
      </summary>
      {isOpen && <Trace events={events} />}
    </details>
  );
}

function getFileLink(id: string, content: Api["MessageContent"]) {
  const file = filterVariants([content], "file")[0]?.file;
  return file && { href: `/v1/conversations/${id}/files/${encodeURIComponent(file.id)}`, name: "Open the file" };
}

function getAttachmentLink(control: Api["ReplyControl"]) {
  const attachment = filterVariants([control], "attachment")[0];
  return attachment && { href: attachment.url, name: describeAttachment(attachment) };
}

function TranscriptTurn({ id, turn: { at, events, replies = [] } }: { id: string; turn: Api["TurnTrace"] }) {
  const renderSystemMessage = (text: string, tone = "neutral") => (
    <p class={`system-message pre-wrap ${tone}`}>{text}</p>
  );
  const tagged = events.map(parseVariant);
  const staffActions = listStaffActions(events);
  const inboundMessages = tagged.map(({ kind, data }) => {
    if (kind === "heard")
      return <Message from="customer" at={at} text={describeContent(data)} file={getFileLink(id, data)} />;
    if (kind === "undelivered") return renderSystemMessage(`Not delivered: ${data.why}`, "error");
    if (kind === "took_back") return renderSystemMessage("Tramline took the conversation back");
    if (kind !== "staff") return null;
    const command = parseVariant(data.did);
    return command.kind === "reply" || command.kind === "echo" ? (
      <Message from="staff" author={data.by} at={at} text={command.data} />
    ) : (
      renderSystemMessage(describeStaffCommand(data.by, data.did))
    );
  });
  return (
    <>
      {inboundMessages}
      {replies.map(({ text, control }, index) => (
        <Message
          key={index}
          from="engine"
          author="Tramline"
          at={at}
          text={text}
          options={control ? filterVariants([control], "options")[0]?.options : []}
          file={control ? getAttachmentLink(control) : undefined}
        />
      ))}
      {staffActions.length > 0 && (
        <div class="turn-trace">
          <TraceLineList lines={staffActions.map(describeStaffAction)} />
        </div>
      )}
      {tagged.some(({ kind }) => !["heard", "staff", "skill"].includes(kind)) && <TurnTrace events={events} />}
      {filterVariants(events, "handed_off").map(({ reason }) =>
        renderSystemMessage(`Handed to a person: ${reason}`, "warning"),
      )}
    </>
  );
}

export function Transcript({ id, turns }: { id: string; turns: Api["TurnTrace"][] }) {
  const containerRef = useRef<HTMLDivElement>(null);
  const isAtBottom = useRef(true);
  useLayoutEffect(() => {
    if (isAtBottom.current) containerRef.current?.scrollTo({ top: containerRef.current.scrollHeight });
  }, [turns.length, turns.at(-1)?.at]);
  const handleScroll = ({ currentTarget: { scrollHeight, scrollTop, clientHeight } }: { currentTarget: Element }) => {
    isAtBottom.current = scrollHeight - scrollTop - clientHeight < AUTO_SCROLL_THRESHOLD_PX;
  };
  return (
    <div class="transcript" role="log" aria-label="Transcript" tabIndex={0} ref={containerRef} onScroll={handleScroll}>
      {turns.length === 0 && <p class="system-message neutral">Its messages are no longer kept.</p>}
      {turns.map((turn, index) => {
        const previousTurn = turns[index - 1];
        return (
          <div key={`${turn.at} ${previousTurn?.at === turn.at ? index : ""}`} class="turn">
            {(!previousTurn || formatDate(previousTurn.at) !== formatDate(turn.at)) && (
              <p class="system-message">{formatDate(turn.at)}</p>
            )}
            <TranscriptTurn id={id} turn={turn} />
          </div>
        );
      })}
    </div>
  );
}
