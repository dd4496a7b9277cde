// A single conversation: its transcript, its details and the staff commands.

import { useContext, useEffect, useRef, useState } from "preact/hooks";
import { type Api, api, createRequestId, unwrapResponse } from "../api/client";
import { useInterval, useQuery } from "../api/hooks";
import { Composer } from "../inbox/composer";
import { QueueContext } from "../inbox/queue-polling";
import { RunActionButton } from "../inbox/run-action";
import { UnresolvedItems } from "../inbox/unresolved-items";
import { useCurrentUser, useHasRight } from "../shell/session";
import { SaveCaseButton } from "../trial/save-case";
import { AsyncButton, SegmentedControl } from "../ui/controls";
import { FormDialogButton } from "../ui/dialog";
import { capitalize, formatDateTime, formatTitle, humanizeName } from "../ui/format";
import { Avatar, BackLink, Notice, QueryBoundary, RelativeTime } from "../ui/layout";
import { showToast } from "../ui/toast";
import { ValueList } from "../ui/values";
import { Transcript } from "./transcript";

export const getCustomerName = ({ customer }: Api["ConversationView"]): string =>
  customer.name?.trim() || customer.phone || customer.id || "A customer";

function describeStatus({ status, handoff }: Api["ConversationView"], userName: string): string {
  if (handoff?.claimed_by) return `With ${handoff.claimed_by === userName ? "you" : handoff.claimed_by}`;
  if (handoff) return "Waiting for a person";
  if (status === "waiting") return "Tramline is waiting for an answer";
  return "With Tramline";
}

export function ConversationPane({
  id,
  backHref,
  onChanged,
}: {
  id: string;
  backHref: string;
  onChanged?: () => unknown;
}) {
  const userName = useCurrentUser().name;
  const sectionRef = useRef<HTMLElement>(null);
  const params = { path: { id } };
  const conversationQuery = useQuery(() => unwrapResponse(api.GET("/v1/conversations/{id}", { params })));
  const [pane, setPane] = useState<"messages" | "details">("messages");
  const revision = useContext(QueueContext).inbox?.revision;
  useEffect(() => {
    if (conversationQuery.data) void conversationQuery.reload();
  }, [revision]);
  useInterval(10_000, conversationQuery.reload);
  const reloadAll = async () => {
    await Promise.all([conversationQuery.reload(), onChanged?.()]);
  };
  const claimConversation = async () => {
    await unwrapResponse(api.POST("/v1/conversations/{id}/claim", { params, body: { id: createRequestId() } }));
    await reloadAll();
    sectionRef.current?.querySelector("textarea")?.focus();
  };
  const releaseConversation = async () => {
    await unwrapResponse(api.POST("/v1/conversations/{id}/release", { params, body: { id: createRequestId() } }));
    showToast("Tramline answers this customer again.");
    await reloadAll();
  };

  return (
    <section ref={sectionRef} class="conversation" aria-label="Conversation" data-pane={pane}>
      <QueryBoundary query={conversationQuery}>
        {({ conversation, turns }) => {
          const { handoff, customer } = conversation;
          const assignee = handoff?.claimed_by;
          return (
            <>
              <header class="row wrap">
                <BackLink href={backHref} label="Back to the list" />
                <Avatar name={customer.name ?? ""} />
                <div class="grow">
                  <h2 class="truncate">
                    <bdi>{getCustomerName(conversation)}</bdi>
                  </h2>
                  <small>{describeStatus(conversation, userName)}</small>
                </div>
                <div class="row wrap conversation-actions">
                  <SegmentedControl
                    label="Show"
                    options={{ messages: "Messages", details: "Details" }}
                    value={pane}
                    onChange={setPane}
                  />
                  {!assignee && (
                    <AsyncButton variant={handoff ? "primary" : "secondary"} action={claimConversation}>
                      {handoff ? "Claim" : "Take over"}
                    </AsyncButton>
                  )}
                  {assignee && assignee !== userName && (
                    <FormDialogButton
                      buttonText="Take over"
                      title={`Take over from ${assignee}?`}
                      submitLabel="Take over"
                      onSubmit={claimConversation}
                    >
                      <p>{assignee} may be writing to this customer just now.</p>
                    </FormDialogButton>
                  )}
                  {handoff && <AsyncButton action={releaseConversation}>Release</AsyncButton>}
                </div>
              </header>
              <div class="conversation-body">
                <div class="conversation-messages">
                  <Transcript id={id} turns={turns} />
                  <UnresolvedItems conversation={conversation} onChanged={reloadAll} />
                  <Composer conversation={conversation} onSent={reloadAll}>
                    {handoff && <RunActionButton conversation={conversation} turns={turns} onRun={reloadAll} />}
                  </Composer>
                </div>
                <ConversationDetails conversation={conversation} />
              </div>
            </>
          );
        }}
      </QueryBoundary>
    </section>
  );
}

function ConversationDetails({
  conversation: { id, channel, customer, handoff, scheduled, opted_out: hasOptedOut },
}: {
  conversation: Api["ConversationView"];
}) {
  return (
    <aside class="conversation-details" aria-label="Details" tabIndex={0}>
      {handoff && (
        <section class="stack tight">
          <h3>Why it was handed off</h3>
          <strong class="pre-wrap" dir="auto">
            {capitalize(handoff.reason)}
          </strong>
          <small>
            {handoff.procedure && `In ${humanizeName(handoff.procedure)}, `}
            <RelativeTime at={handoff.since} />
          </small>
        </section>
      )}
      {handoff && Object.keys(handoff.values).length > 0 && (
        <section class="stack tight">
          <h3>Known so far</h3>
          <ValueList values={handoff.values} />
        </section>
      )}
      <section class="stack tight">
        <h3>Customer</h3>
        <ValueList
          values={{
            name: customer.name,
            phone: customer.phone,
            channel: channel === "whatsapp" ? "WhatsApp" : "Chat",
            ...(customer.id ? { customer_id: customer.id } : {}),
          }}
        />
      </section>
      {hasOptedOut && <Notice tone="warning">They have opted out, so Tramline writes to them only in answer.</Notice>}
      {scheduled.length > 0 && (
        <section class="stack tight">
          <h3>Scheduled</h3>
          <ul>
            {scheduled.map(({ procedure, at, key }) => (
              <li key={`${procedure} ${at} ${key}`}>
                {formatTitle(procedure)} <small>{formatDateTime(at)}</small>
              </li>
            ))}
          </ul>
        </section>
      )}
      {useHasRight("edit") && (
        <SaveCaseButton
          proposeCase={() => unwrapResponse(api.GET("/v1/conversations/{id}/case", { params: { path: { id } } }))}
        />
      )}
      <small class="pre-wrap">Conversation {id}</small>
    </aside>
  );
}
