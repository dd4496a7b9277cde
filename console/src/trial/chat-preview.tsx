// A WhatsApp-style chat preview: message bubbles with up to three buttons or an option list.

import "./chat-preview.css";
import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import type { Api } from "../api/client";
import { describeAttachment } from "../trace/content";
import { ChatMarkup } from "../trace/markup";
import { Button } from "../ui/controls";
import { formatTime } from "../ui/format";
import { Icon } from "../ui/icon";
import { Avatar } from "../ui/layout";

export type ChatLine = { at: string } & (
  | { from: "customer"; text: string }
  | { from: "business"; reply: Api["MessagePreview"] }
  | { from: "system"; text: string }
);

type ReplyOption = Api["ReplyOption"];

interface ChatPreviewProps {
  business: string;
  lines: ChatLine[];
  isBusy: boolean;
  actions: ComponentChildren;
  /** Rendered below the last message. */
  children: ComponentChildren;
  onText: (text: string) => Promise<boolean>;
  onTap: (choice: ReplyOption) => void;
  onLocation: () => void;
  onPhoto: () => void;
}

export function ChatPreview({
  business,
  lines,
  isBusy,
  actions,
  children,
  onText,
  onTap,
  onLocation,
  onPhoto,
}: ChatPreviewProps) {
  const [optionList, setOptionList] = useState<{ options: ReplyOption[]; title: string } | undefined>(undefined);
  const [inputText, setInputText] = useState("");
  const threadRef = useRef<HTMLDivElement>(null);
  const inputRef = useRef<HTMLInputElement>(null);
  const sheetRef = useRef<HTMLUListElement>(null);
  useLayoutEffect(
    () => void threadRef.current?.scrollTo({ top: threadRef.current.scrollHeight }),
    [lines.length, isBusy],
  );
  useLayoutEffect(() => {
    if (optionList) sheetRef.current?.querySelector("button")?.focus();
  }, [optionList]);

  const closeOptionList = () => {
    setOptionList(undefined);
    if (matchMedia("(hover: hover)").matches) inputRef.current?.focus();
  };
  const selectChoice = (choice: ReplyOption) => {
    closeOptionList();
    onTap(choice);
  };
  const handleSubmit = async (event: Event) => {
    event.preventDefault();
    if (isBusy || !inputText.trim()) return;
    setInputText("");
    if (!(await onText(inputText))) setInputText(inputText);
  };
  const renderControls = ({ kind, options, open: listTitle, attachment }: Api["MessagePreview"]) => {
    // The console loads nothing from other hosts, so an image is linked by name instead of embedded.
    if (attachment)
      return (
        <button type="button" title={attachment.url} onClick={() => window.open(attachment.url, "_blank", "noopener")}>
          <Icon name={attachment.kind === "image" ? "photo" : "document"} />
          {describeAttachment(attachment)}
        </button>
      );
    if (kind === "share_location")
      return (
        <button type="button" onClick={onLocation}>
          Send location
        </button>
      );
    if (kind === "share_phone")
      return (
        <button type="button" disabled>
          Share phone number
        </button>
      );
    if (kind === "list")
      return (
        <button type="button" onClick={() => setOptionList({ options, title: listTitle ?? "" })}>
          <Icon name="list" />
          {listTitle}
        </button>
      );
    return options.map((choice) => (
      <button key={choice.id} type="button" onClick={() => selectChoice(choice)}>
        {choice.title}
      </button>
    ));
  };

  return (
    <section class="chat-preview" aria-label="Trial chat">
      <header class="row">
        <Avatar name={business} />
        <span class="grow">
          <strong class="truncate">{business}</strong>
          <small>{isBusy ? "typing…" : "Changes are simulated"}</small>
        </span>
        {actions}
      </header>
      <div class="chat-thread" ref={threadRef} role="log" aria-label="Messages" tabIndex={0}>
        {lines.map((line, index) =>
          line.from === "system" ? (
            <p key={index} class="chat-system-message">
              {line.text}
            </p>
          ) : (
            <div key={index} class={`chat-bubble from-${line.from}`}>
              <p class="pre-wrap" dir="auto">
                {line.from === "customer" ? line.text : <ChatMarkup text={line.reply.text} />}
                <time>{formatTime(line.at)}</time>
              </p>
              {line.from === "business" && renderControls(line.reply)}
            </div>
          ),
        )}
        {children}
      </div>
      <form class="row" onSubmit={handleSubmit}>
        <Button variant="ghost" icon="photo" label="Send a photo" onClick={onPhoto} />
        <input
          ref={inputRef}
          class="grow"
          aria-label="Message as the customer"
          placeholder="Message"
          autocomplete="off"
          value={inputText}
          onInput={(event) => setInputText(event.currentTarget.value)}
        />
        <Button isSubmit variant="primary" icon="send" label="Send" />
      </form>
      {optionList && (
        <div
          class="chat-option-sheet"
          role="dialog"
          aria-label={optionList.title}
          onKeyDown={(event) => {
            if (event.key === "Escape") closeOptionList();
          }}
        >
          <div>
            <p class="row">
              <strong class="grow">{optionList.title}</strong>
              <Button variant="ghost" icon="close" label="Close the list" onClick={closeOptionList} />
            </p>
            <ul ref={sheetRef}>
              {optionList.options.map((choice) => (
                <li key={choice.id}>
                  <button type="button" onClick={() => selectChoice(choice)}>
                    <span class="grow">
                      {choice.title}
                      {choice.detail && <small>{choice.detail}</small>}
                    </span>
                  </button>
                </li>
              ))}
            </ul>
          </div>
        </div>
      )}
    </section>
  );
}
