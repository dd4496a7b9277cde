// The three queues of conversations that need staff attention.

import { useContext, useEffect, useState } from "preact/hooks";
import { type Api, api, unwrapResponse } from "../api/client";
import { usePagination, useQuery } from "../api/hooks";
import { ConversationListItem, ConversationSplitView } from "../conversations/split-view";
import { buildHref, type Route } from "../shell/route";
import { AsyncButton, Pager, Tabs } from "../ui/controls";
import { capitalize, humanizeName } from "../ui/format";
import { EmptyState, Notice, QueryBoundary, useTitle } from "../ui/layout";
import { canNotify, QueueContext } from "./queue-polling";

const PAGE_SIZE = 50;

const QUEUES = {
  handed_off: {
    title: "Hand-offs",
    emptyTitle: "Nobody is waiting",
    emptyDescription: "When a customer needs a person, they appear here at once.",
    getPreviewText: (conversation: Api["ConversationView"]) => capitalize(conversation.handoff?.reason ?? ""),
  },
  unsettled: {
    title: "In doubt",
    emptyTitle: "Nothing is in doubt",
    emptyDescription: "A change that may or may not have been made waits here until someone has checked.",
    getPreviewText: (conversation: Api["ConversationView"]) =>
      `Was ${humanizeName(conversation.unsettled[0]?.action ?? "it")} done?`,
  },
  undelivered: {
    title: "Undelivered",
    emptyTitle: "Everything was delivered",
    emptyDescription: "A message that could not be sent to the customer waits here.",
    getPreviewText: (conversation: Api["ConversationView"]) =>
      capitalize(String(conversation.undelivered[0]?.[1] ?? "")),
  },
};

function NotificationPermissionButton() {
  const [permission, setPermission] = useState(canNotify() && Notification.permission);
  return permission === "default" ? (
    <AsyncButton variant="ghost" icon="bell" action={() => Notification.requestPermission().then(setPermission)}>
      Alert me
    </AsyncButton>
  ) : null;
}

export function InboxPage({ path: [queueName = "", id] }: Route) {
  const queue = (Object.hasOwn(QUEUES, queueName) ? queueName : "handed_off") as keyof typeof QUEUES;
  const { inbox, total, isOffline } = useContext(QueueContext);
  const pagination = usePagination<number>(queue);
  const offset = pagination.cursor ?? 0;
  const pageQuery = useQuery(
    () => unwrapResponse(api.GET("/v1/conversations", { params: { query: { queue, offset, limit: PAGE_SIZE } } })),
    `${queue} ${offset}`,
  );
  useEffect(() => void pageQuery.reload(), [inbox?.revision]);
  useTitle(total ? `(${total}) Inbox` : "Inbox");

  const { emptyTitle, emptyDescription, getPreviewText } = QUEUES[queue];
  const tabs = Object.entries(QUEUES).map(([name, { title }]) => ({
    title,
    href: buildHref("inbox", name),
    isCurrent: name === queue,
    count: inbox?.[name as typeof queue],
  }));
  const header = (
    <>
      <div class="row">
        <h1 class="grow">Inbox</h1>
        <NotificationPermissionButton />
      </div>
      <Tabs label="Queues" tabs={tabs} />
    </>
  );
  return (
    <ConversationSplitView header={header} id={id} backHref={buildHref("inbox", queue)} onChanged={pageQuery.reload}>
      {isOffline && !pageQuery.error && (
        <Notice tone="warning">The server is not answering, so this may be out of date.</Notice>
      )}
      <QueryBoundary query={pageQuery}>
        {({ conversations, total }) => (
          <>
            {total === 0 && (
              <EmptyState icon="done" title={emptyTitle}>
                {emptyDescription}
              </EmptyState>
            )}
            <ul class="list" aria-label="Waiting">
              {conversations.map((conversation) => (
                <ConversationListItem
                  key={conversation.id}
                  conversation={conversation}
                  href={buildHref("inbox", queue, conversation.id)}
                  isOpen={conversation.id === id}
                  at={conversation.handoff?.since ?? conversation.active_at}
                  previewText={getPreviewText(conversation)}
                />
              ))}
            </ul>
            <Pager pagination={pagination} nextCursor={offset + PAGE_SIZE < total ? offset + PAGE_SIZE : null} />
          </>
        )}
      </QueryBoundary>
    </ConversationSplitView>
  );
}
