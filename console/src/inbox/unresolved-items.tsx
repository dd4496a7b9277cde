// Items that staff must resolve in a conversation: writes with an unknown outcome, and undelivered messages.

import { type Api, api, createRequestId, unwrapResponse } from "../api/client";
import { AsyncButton } from "../ui/controls";
import { FormDialogButton } from "../ui/dialog";
import { formatCount, humanizeName, toSentence } from "../ui/format";
import { Notice, RelativeTime } from "../ui/layout";
import { ValueList } from "../ui/values";

export function UnresolvedItems({
  conversation: { id, unsettled, undelivered },
  onChanged,
}: {
  conversation: Api["ConversationView"];
  onChanged: () => Promise<void>;
}) {
  const params = { path: { id } };
  const renderUnsettledWrite = ({ action, key, payload, why: reason, at }: Api["UnsettledWrite"]) => {
    const renderSettleButton = (isApplied: boolean) => {
      const label = isApplied ? "It was done" : "It was not done";
      const settleWrite = () =>
        unwrapResponse(
          api.POST("/v1/conversations/{id}/settle", { params, body: { id: createRequestId(), key, made: isApplied } }),
        ).then(onChanged);
      return (
        <FormDialogButton
          buttonText={label}
          title={`Record that ${humanizeName(action)} was ${isApplied ? "done" : "not done"}?`}
          submitLabel={label}
          onSubmit={settleWrite}
        >
          <ValueList values={{ ...payload, idempotency_key: key }} />
          <p>
            {isApplied
              ? "Tramline will treat it as done."
              : "The customer can then ask for it again. If it was done after all, it would happen twice."}
          </p>
        </FormDialogButton>
      );
    };
    return (
      <Notice
        key={key}
        tone="warning"
        actions={
          <>
            {renderSettleButton(true)}
            {renderSettleButton(false)}
          </>
        }
      >
        <strong>Was {humanizeName(action)} done?</strong>{" "}
        <small>
          <RelativeTime at={at} />
        </small>
        <p>{toSentence(reason)} Check the other system. Until then, this customer cannot ask for it again.</p>
        <ValueList values={payload} />
      </Notice>
    );
  };
  const dismissUndelivered = () =>
    unwrapResponse(api.POST("/v1/conversations/{id}/dismiss", { params, body: { id: createRequestId() } })).then(
      onChanged,
    );
  if (unsettled.length + undelivered.length === 0) return null;
  return (
    <div class="unresolved-items stack tight">
      {unsettled.map(renderUnsettledWrite)}
      {undelivered.length > 0 && (
        <Notice tone="warning" actions={<AsyncButton action={dismissUndelivered}>Mark as dealt with</AsyncButton>}>
          <strong>{formatCount(undelivered.length, "message was", "messages were")} not delivered</strong>
          {[...new Set(undelivered.map(([, reason]) => String(reason)))].map((reason) => (
            <p key={reason} class="pre-wrap">
              {toSentence(reason)}
            </p>
          ))}
        </Notice>
      )}
    </div>
  );
}
