// The trial's chat preview and its controls.

import { useState } from "preact/hooks";
import type { Api } from "../api/client";
import { useCurrentUser, useHasRight } from "../shell/session";
import { describeEndReason, describeTiming } from "../trace/labels";
import { filterVariants, parseVariant } from "../trace/variants";
import { Button, Field, Form, type FormValues, Select } from "../ui/controls";
import { Dialog } from "../ui/dialog";
import { formatDateTime, humanizeName } from "../ui/format";
import { Notice } from "../ui/layout";
import { type ChatLine, ChatPreview } from "./chat-preview";
import { SaveCaseButton } from "./save-case";
import type { Trial } from "./trial";

const SAMPLE_PHOTO: Api["MessageContent"] = {
  file: { file: { id: "trial-photo", mime_type: "image/jpeg", name: "photo.jpg" } },
};
const SAMPLE_LOCATION: Api["MessageContent"] = {
  location: { latitude: "51.5007", longitude: "-0.1246", name: "A sample place" },
};
const WRITE_OUTCOME_LABELS: Record<Api["SimulatedWriteOutcome"], string> = {
  succeeds: "Succeeds",
  fails: "Fails",
  unknown: "Gets no answer",
};
const WRITE_OUTCOME_SUFFIXES = { done: "", failed: " failed", unknown: " got no answer" };
/** Listed before a turn's messages, because these events trigger them. */
const TRIGGER_TIMING_KINDS = ["requested", "received", "reminded", "timed_out"];

function toChatLines({ heard: customerText, messages, trace: { at, events } }: Api["TrialTurnView"]): ChatLine[] {
  const before: string[] = [];
  const after: string[] = [];
  const isRequested = filterVariants(filterVariants(events, "timing"), "requested").length > 0;
  let hasStarted = false;
  for (const { kind, data } of events.map(parseVariant)) {
    hasStarted ||= kind === "started";
    if (kind === "wrote") {
      const suffix = WRITE_OUTCOME_SUFFIXES[parseVariant(data.outcome).kind];
      before.push(`Simulated: ${humanizeName(data.action)}${suffix}`);
    }
    if (kind === "timing") {
      const timingKind = parseVariant(data).kind;
      const isRedundant = isRequested && timingKind === "scheduled" && !hasStarted;
      if (TRIGGER_TIMING_KINDS.includes(timingKind)) before.push(describeTiming(data));
      else if (!isRedundant) after.push(describeTiming(data));
    }
    if (kind === "undelivered") after.push(`Staff are told: ${data.why}`);
    if (kind === "handed_off") after.push(`Handed to a person: ${data.reason}`);
    if (kind === "ended" && data.how !== "handed_off") after.push(describeEndReason(data.how));
  }
  if (events.length === 0) before.push(`Nothing happened by ${formatDateTime(at)}`);
  const toSystemLine = (text: string): ChatLine => ({ at, from: "system", text });
  return [
    ...(customerText == null ? [] : [{ at, from: "customer", text: customerText } as const]),
    ...before.map(toSystemLine),
    ...messages.map((reply): ChatLine => ({ at, from: "business", reply })),
    ...after.map(toSystemLine),
  ];
}

function TrialOptionsDialog({ trial: { options, updateOptions }, onClose }: { trial: Trial; onClose: () => void }) {
  const [writes, setWrites] = useState(options.writes);
  const saveOptions = async ({ getText }: FormValues) => {
    updateOptions({ phone: getText("phone"), name: getText("name"), writes, error: getText("error") });
    onClose();
  };
  return (
    <Dialog title="Trial settings" onClose={onClose}>
      <Form submitLabel="Save" onSubmit={saveOptions} onCancel={onClose}>
        <Field
          label="The customer’s phone number"
          name="phone"
          type="tel"
          defaultValue={options.phone}
          required
          hint="Look-ups are real, so this decides whose orders are found. Nothing is sent to it."
        />
        <Field label="The customer’s name" name="name" defaultValue={options.name} autocomplete="off" />
        <Select
          label="A simulated change"
          options={WRITE_OUTCOME_LABELS}
          value={writes}
          onChange={(event) => setWrites(event.currentTarget.value as Api["SimulatedWriteOutcome"])}
        />
        {writes === "fails" && (
          <Field
            label="With this error"
            name="error"
            defaultValue={options.error}
            hint="Optional. One that the action names, such as card_declined."
          />
        )}
      </Form>
    </Dialog>
  );
}

export function TrialChat({ trial, hasErrors, isStale }: { trial: Trial; hasErrors: boolean; isStale: boolean }) {
  const { view, pendingText, isBusy, error, send } = trial;
  const { business } = useCurrentUser();
  const canEdit = useHasRight("edit");
  const [isOptionsOpen, setIsOptionsOpen] = useState(false);
  const lines = view?.turns.flatMap(toChatLines) ?? [];
  if (pendingText) lines.push({ at: new Date().toISOString(), from: "customer", text: pendingText });
  const actions = (
    <span>
      <Button variant="ghost" icon="sliders" label="Trial settings" onClick={() => setIsOptionsOpen(true)} />
      <Button variant="ghost" icon="restart" label="Start again" disabled={isBusy || !view} onClick={trial.clear} />
    </span>
  );
  return (
    <div class="trial">
      <ChatPreview
        business={business}
        lines={lines}
        isBusy={isBusy}
        actions={actions}
        onText={(text) => send({ text })}
        onTap={({ id, title }) => send({ tap: { id, title } })}
        onLocation={() => send(SAMPLE_LOCATION)}
        onPhoto={() => send(SAMPLE_PHOTO)}
      >
        {lines.length === 0 && (
          <div class="chat-empty-state">
            <strong>Try it as a customer</strong>
            <p class="muted">
              {hasErrors
                ? "Mend the errors in the document first."
                : "This runs your draft. Look-ups are real, and nothing is changed."}
            </p>
            <Button variant="primary" icon="play" isBusy={isBusy} disabled={hasErrors} onClick={() => send()}>
              Start
            </Button>
          </div>
        )}
        {error && <Notice tone="error">{error}</Notice>}
      </ChatPreview>
      <details class="muted">
        <summary>Time and events</summary>
        Type <code>/later 2 hours</code>, <code>/event NAME with field: value</code> or{" "}
        <code>/start NAME with input: value</code>.
      </details>
      {isStale && !hasErrors ? (
        <Notice
          tone="warning"
          actions={
            <Button icon="restart" isBusy={isBusy} onClick={trial.replay}>
              Play it again
            </Button>
          }
        >
          The draft has changed.
        </Notice>
      ) : (
        canEdit && (
          <SaveCaseButton disabled={!view || hasErrors} proposeCase={trial.proposeCase} drafts={trial.drafts} />
        )
      )}
      {isOptionsOpen && <TrialOptionsDialog trial={trial} onClose={() => setIsOptionsOpen(false)} />}
    </div>
  );
}
