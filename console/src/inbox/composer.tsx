// The form for staff replies to a customer.

import type { ComponentChildren } from "preact";
import { useRef, useState } from "preact/hooks";
import { type Api, api, createRequestId, unwrapResponse } from "../api/client";
import { useMutation } from "../api/hooks";
import { useCurrentUser } from "../shell/session";
import { Button } from "../ui/controls";
import { Notice } from "../ui/layout";

/** Keyed by conversation ID, so that unsent text survives switching conversations. */
const unsentReplies = new Map<string, string>();

export function Composer({
  conversation: { id, handoff, window_closes_at },
  onSent,
  children,
}: {
  conversation: Api["ConversationView"];
  onSent: () => Promise<void>;
  children: ComponentChildren;
}) {
  const userName = useCurrentUser().name;
  const assignee = handoff?.claimed_by;
  const [text, setText] = useState(unsentReplies.get(id) ?? "");
  const { isBusy, error, run } = useMutation("inline");
  // Retrying the same text after a lost response reuses the request ID, so the customer receives it once.
  const lastAttempt = useRef({ id: "", text: "" });
  const updateText = (newText: string) => {
    unsentReplies.set(id, newText);
    setText(newText);
  };
  const sendReply = async () => {
    if (!text.trim()) return;
    await run(async () => {
      if (lastAttempt.current.text !== text) lastAttempt.current = { id: createRequestId(), text };
      const params = { path: { id } };
      if (!assignee) await unwrapResponse(api.POST("/v1/conversations/{id}/claim", { params, body: {} }));
      await unwrapResponse(api.POST("/v1/conversations/{id}/reply", { params, body: lastAttempt.current }));
      lastAttempt.current = { id: "", text: "" };
      const currentText = unsentReplies.get(id) ?? "";
      updateText(currentText.startsWith(text) ? currentText.slice(text.length) : currentText);
      await onSent();
    });
  };
  const handleKeyDown = (event: KeyboardEvent) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing || matchMedia("(hover: none)").matches) return;
    event.preventDefault();
    void sendReply();
  };

  let hint = "";
  if (!handoff) hint = "Replying takes over from Tramline.";
  else if (assignee && assignee !== userName) hint = `${assignee} has this conversation.`;
  return (
    <div class="composer">
      {error && <Notice tone="error">{error}</Notice>}
      {window_closes_at && Date.parse(window_closes_at) < Date.now() && (
        <Notice tone="warning">
          They have not written for 24 hours, so WhatsApp takes a reply only inside an approved template.
        </Notice>
      )}
      <textarea
        aria-label="Reply"
        placeholder="Write a reply"
        rows={2}
        dir="auto"
        value={text}
        onInput={(event) => updateText(event.currentTarget.value)}
        onKeyDown={handleKeyDown}
      />
      <div class="row">
        {children}
        <small class="grow">{hint}</small>
        <Button variant="primary" icon="send" isBusy={isBusy} disabled={!text.trim()} onClick={sendReply}>
          Send
        </Button>
      </div>
    </div>
  );
}
