// A single skill run: its log, and the guard question or proposal that it is waiting on.

import { useState } from "preact/hooks";
import { type Api, api, unwrapResponse } from "../api/client";
import { useMutation } from "../api/hooks";
import { TraceLineList } from "../trace/trace";
import { Button, Form, type FormValues } from "../ui/controls";
import { FormDialogButton } from "../ui/dialog";
import { formatList, humanizeName, toSentence } from "../ui/format";
import { Badge, InlineCodeText, Notice, type Tone } from "../ui/layout";
import { summarizeValue, ValueList } from "../ui/values";
import { InputFields, parseInputs, type RecordsByType } from "./inputs";
import { collectRecords } from "./records";

type SkillRun = Api["SkillRun"];

interface SkillRunViewProps {
  run: SkillRun;
  records?: RecordsByType;
  onRunUpdated: (run: SkillRun) => unknown;
}

/** How a run counts towards the skill's trust stage, and the reason. */
export function describeRunOutcome({ end, edited: isEdited, overturned: isOverturned }: SkillRun): {
  label: string;
  tone: Tone;
  reason: string;
} {
  switch (end?.kind) {
    case undefined:
      return { label: "Running", tone: "info", reason: "" };
    case "completed":
      if (isEdited) return { label: "Edited", tone: "warning", reason: "A person changed what it proposed." };
      if (isOverturned) return { label: "Overturned", tone: "warning", reason: "A person answered no." };
      return { label: "Clean", tone: "success", reason: "It finished with nothing changed by a person." };
    case "vetoed":
      return { label: "Overturned", tone: "warning", reason: "A person answered no, so it changed nothing more." };
    case "rejected":
      return { label: "Rejected", tone: "warning", reason: `${end.by} rejected it.` };
    case "already_done":
      return { label: "Done before", tone: "warning", reason: "The change had already been made." };
    case "cancelled":
      return { label: "Cancelled", tone: "warning", reason: toSentence(end.why) };
    case "breach":
      return { label: "Failed", tone: "error", reason: `It went past its limit on ${humanizeName(end.limit)}.` };
    case "error":
      return { label: "Failed", tone: "error", reason: toSentence(end.message) };
  }
}

function RunNotes({ notes }: { notes: Api["SkillNote"][] }) {
  const lines = notes.map((note) => {
    if (note.kind === "answered")
      return {
        icon: "question",
        text: (
          <>
            {note.question} <b>{summarizeValue(note.answer)}</b> <small>by {note.by}</small>
          </>
        ),
      } as const;
    if (note.kind === "approved")
      return {
        icon: "check",
        tone: "success",
        text: `${note.by} approved ${humanizeName(note.tool)}${note.edited.length ? `, changing ${formatList(note.edited.map(humanizeName))}` : ""}`,
      } as const;
    return {
      icon: "play",
      tone: note.failure ? "error" : "info",
      text: (
        <>
          Ran <b>{humanizeName(note.tool)}</b>
          {note.failure && `: ${note.failure}`}
        </>
      ),
      details: <ValueList values={note.payload} />,
    } as const;
  });
  return <TraceLineList lines={lines} />;
}

function RunPrompt({
  run,
  waiting,
  records = new Map(),
  onRunUpdated,
}: SkillRunViewProps & { waiting: Api["SkillWaiting"] }) {
  const params = { path: { id: run.id } };
  const { number } = waiting;
  const { isBusy, run: runMutation } = useMutation();
  const [editState, setEditState] = useState<{ inputs: Api["SkillInput"][]; records: RecordsByType } | undefined>(
    undefined,
  );
  const rejectButton = (
    <Button
      variant="ghost"
      disabled={isBusy}
      onClick={() =>
        runMutation(() =>
          unwrapResponse(api.POST("/v1/skill-runs/{id}/reject", { params, body: { number } })).then(onRunUpdated),
        )
      }
    >
      Reject
    </Button>
  );

  if (waiting.kind === "guard") {
    const submitAnswer = (value: unknown) =>
      unwrapResponse(api.POST("/v1/skill-runs/{id}/answer", { params, body: { number, value } })).then(onRunUpdated);
    const inputs = [{ name: "answer", type: waiting.type }];
    return (
      <div class="run-prompt stack">
        <strong class="pre-wrap">{waiting.question}</strong>
        <ValueList values={run.values} />
        {waiting.type === "yes/no" ? (
          <div class="buttons">
            {rejectButton}
            <Button disabled={isBusy} onClick={() => runMutation(() => submitAnswer(false))}>
              No
            </Button>
            <Button variant="primary" disabled={isBusy} onClick={() => runMutation(() => submitAnswer(true))}>
              Yes
            </Button>
          </div>
        ) : (
          <Form
            submitLabel="Answer"
            extraButtons={rejectButton}
            onSubmit={(formValues) => submitAnswer(parseInputs(inputs, records, formValues).answer)}
          >
            <InputFields inputs={inputs} records={records} />
          </Form>
        )}
      </div>
    );
  }

  const approveProposal = (args = {}) =>
    unwrapResponse(api.POST("/v1/skill-runs/{id}/approve", { params, body: { number, args } })).then(onRunUpdated);
  const startEditing = async () => {
    const tools = await unwrapResponse(api.GET("/v1/tools"));
    const turns = run.conversation
      ? (await unwrapResponse(api.GET("/v1/conversations/{id}", { params: { path: { id: run.conversation } } }))).turns
      : [];
    setEditState({
      inputs: tools.find((tool) => tool.name === waiting.tool)?.inputs ?? [],
      records: collectRecords(turns, tools),
    });
  };
  const approveEdited = (formValues: FormValues) => {
    const serializeValue = (value: unknown) => (typeof value === "object" ? JSON.stringify(value) : String(value));
    const entries = Object.entries(parseInputs(editState?.inputs ?? [], editState?.records ?? records, formValues));
    return approveProposal(
      Object.fromEntries(
        entries.filter(([name, value]) => serializeValue(value) !== serializeValue(waiting.args[name] ?? null)),
      ),
    );
  };
  return (
    <div class="run-prompt stack">
      <p>
        <strong>It proposes to run {humanizeName(waiting.tool)}.</strong>{" "}
        {waiting.summary && <span class="pre-wrap">{waiting.summary}</span>}
      </p>
      {editState ? (
        <Form submitLabel="Approve with my changes" onSubmit={approveEdited} onCancel={() => setEditState(undefined)}>
          <InputFields {...editState} defaultValues={waiting.args} />
          <small>A change starts the skill’s count of clean runs again.</small>
        </Form>
      ) : (
        <>
          <ValueList values={waiting.args} />
          <div class="buttons">
            {rejectButton}
            <Button disabled={isBusy} onClick={() => runMutation(startEditing)}>
              Edit
            </Button>
            <Button variant="primary" disabled={isBusy} onClick={() => runMutation(approveProposal)}>
              Approve
            </Button>
          </div>
        </>
      )}
    </div>
  );
}

export function SkillRunView({ run, records, onRunUpdated }: SkillRunViewProps) {
  const { label, tone, reason } = describeRunOutcome(run);
  const renderSettleButton = (isApplied: boolean) => {
    const label = isApplied ? "It was done" : "It was not done";
    const settleWrite = () =>
      unwrapResponse(
        api.POST("/v1/skill-runs/{id}/settle", { params: { path: { id: run.id } }, body: { made: isApplied } }),
      ).then(onRunUpdated);
    return (
      <FormDialogButton
        buttonText={label}
        title={`Record that ${label.toLowerCase()}?`}
        submitLabel={label}
        onSubmit={settleWrite}
      >
        <p>{isApplied ? "No run will make that change again." : "A later run can then make that change."}</p>
      </FormDialogButton>
    );
  };
  return (
    <div class="stack">
      {run.notes.length > 0 && <RunNotes notes={run.notes} />}
      {run.waiting ? (
        <RunPrompt
          key={run.waiting.number}
          run={run}
          waiting={run.waiting}
          records={records}
          onRunUpdated={onRunUpdated}
        />
      ) : (
        <p role="status">
          <Badge tone={tone}>{label}</Badge> <InlineCodeText text={reason} />
        </p>
      )}
      {run.unsettled && (
        <Notice
          tone="warning"
          actions={
            <>
              {renderSettleButton(true)}
              {renderSettleButton(false)}
            </>
          }
        >
          Its change may or may not have been made. Check the other system.
        </Notice>
      )}
    </div>
  );
}
