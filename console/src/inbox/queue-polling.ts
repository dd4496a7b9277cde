// Polls the queues, so that handoffs are reported on every page and in background tabs.

import { createContext } from "preact";
import { useEffect, useState } from "preact/hooks";
import { type Api, api, unwrapResponse } from "../api/client";
import { buildHref, navigate } from "../shell/route";
import { showToast } from "../ui/toast";

const POLL_INTERVAL_MS = 2000;
const HANDOFF_MESSAGE = "A customer needs a person.";

export interface QueueState {
  inbox?: Api["InboxSummary"];
  total: number;
  /** The most recent poll failed. */
  isOffline?: boolean;
}

export const QueueContext = createContext<QueueState>({ total: 0 });

export const canNotify = (): boolean => "Notification" in window && isSecureContext;

function notifyHandoff(): void {
  if (!document.hidden) {
    if (!location.hash.startsWith(buildHref("inbox"))) showToast(HANDOFF_MESSAGE);
  } else if (canNotify() && Notification.permission === "granted") {
    new Notification("Tramline", { body: HANDOFF_MESSAGE, tag: "inbox" }).onclick = () => {
      focus();
      navigate(buildHref("inbox"));
    };
  }
}

export function useQueuePolling(isStaff: boolean): QueueState {
  const [queueState, setQueueState] = useState<QueueState>({ total: 0 });
  useEffect(() => {
    if (!isStaff) return;
    let isUnmounted = false;
    let previousInbox: Api["InboxSummary"] | undefined;
    const pollInbox = async () => {
      const inbox = await unwrapResponse(api.GET("/v1/inbox")).catch(() => undefined);
      if (isUnmounted) return;
      setTimeout(pollInbox, POLL_INTERVAL_MS);
      if (!inbox) {
        setQueueState((previous) => (previous.isOffline ? previous : { ...previous, isOffline: true }));
        return;
      }
      setQueueState((previous) => {
        if (previous.inbox?.revision === inbox.revision && !previous.isOffline) return previous;
        return { inbox, total: inbox.handed_off + inbox.unsettled + inbox.undelivered };
      });
      const hasNewHandoff = previousInbox && inbox.handed_off > previousInbox.handed_off;
      previousInbox = inbox;
      if (hasNewHandoff) notifyHandoff();
    };
    void pollInbox();
    return () => {
      isUnmounted = true;
    };
  }, [isStaff]);
  return queueState;
}
