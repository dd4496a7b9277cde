// Runs a catalog action or a skill in a handed-off conversation.

import { useMemo, useState } from "preact/hooks";
import { type Api, api, createRequestId, unwrapResponse } from "../api/client";
import { useQuery } from "../api/hooks";
import { getItemType, InputFields, parseInputs } from "../skills/inputs";
import { collectRecords } from "../skills/records";
import { SkillRunView } from "../skills/run";
import { Button, Form, type FormValues, Select } from "../ui/controls";
import { Dialog } from "../ui/dialog";
import { formatTitle, humanizeName, toSentence } from "../ui/format";
import { Notice, QueryBoundary } from "../ui/layout";
import { ValueView } from "../ui/values";

interface RunActionProps {
  conversation: Api["ConversationView"];
  turns: Api["TurnTrace"][];
  onRun: () => Promise<void>;
}

function ActionOutcome({ tool, actionResult }: { tool: string; actionResult: Api["ActionResult"] }) {
  if (actionResult.outcome === "done")
    return (
      <Notice tone="success">
        <strong>{formatTitle(tool)} is done.</strong>
        {actionResult.result != null && (
          <div>
            <ValueView value={actionResult.result} />
          </div>
        )}
      </Notice>
    );
  if (actionResult.outcome === "already_done")
    return <Notice tone="warning">This was done for the customer before, so it was not done again.</Notice>;
  const headline = {
    failed: "It failed.",
    refused: "It was not run.",
    unknown: "It may or may not have been done. Check before you try again.",
  }[actionResult.outcome];
  return (
    <Notice tone="error">
      <strong>{headline}</strong> {toSentence(actionResult.why)}
    </Notice>
  );
}

function ActionPicker({
  conversation: { id, customer },
  turns,
  onRun,
  onClose,
}: RunActionProps & { onClose: () => void }) {
  const catalogQuery = useQuery(() =>
    Promise.all([unwrapResponse(api.GET("/v1/tools")), unwrapResponse(api.GET("/v1/skills"))]),
  );
  const [choice, setChoice] = useState("");
  const [lastAction, setLastAction] = useState<{ tool: string; actionResult: Api["ActionResult"] } | undefined>(
    undefined,
  );
  const [run, setRun] = useState<Api["SkillRun"] | undefined>(undefined);
  // One request ID per form entry, so that resubmitting after a lost response is idempotent.
  const requestId = useMemo(createRequestId, [choice, lastAction]);

  return (
    <QueryBoundary query={catalogQuery}>
      {([tools, skills]) => {
        const records = collectRecords(turns, tools);
        if (run)
          return (
            <SkillRunView
              run={run}
              records={records}
              onRunUpdated={(run) => {
                setRun(run);
                void onRun();
              }}
            />
          );
        const tool = tools.find(({ name }) => choice === `tool ${name}`);
        const skill = skills.find(({ name }) => choice === `skill ${name}`);
        const inputs = (tool ?? skill)?.inputs ?? [];
        const options = Object.fromEntries([
          ["", "Choose…"],
          ...tools
            .toSorted((left, right) => Number(left.writes) - Number(right.writes))
            .map((tool) => [`tool ${tool.name}`, `${tool.writes ? "Change" : "Look up"}: ${humanizeName(tool.name)}`]),
          ...skills.map((skill) => [`skill ${skill.name}`, `Skill: ${humanizeName(skill.name)}`]),
        ]);
        const handleSubmit = async (formValues: FormValues) => {
          const inputValues = parseInputs(inputs, records, formValues);
          if (skill)
            setRun(
              await unwrapResponse(
                api.POST("/v1/skills/{name}/runs", {
                  params: { path: { name: skill.name } },
                  body: { id: requestId, inputs: inputValues, conversation: id },
                }),
              ),
            );
          if (tool) {
            const actionResult = await unwrapResponse(
              api.POST("/v1/conversations/{id}/actions", {
                params: { path: { id } },
                body: { id: requestId, tool: tool.name, args: inputValues },
              }),
            );
            setLastAction({ tool: tool.name, actionResult });
            if (actionResult.outcome === "done") setChoice("");
          }
          await onRun();
        };
        const defaultValues = Object.fromEntries(
          inputs.filter((input) => getItemType(input.type) === "phone").map((input) => [input.name, customer.phone]),
        );
        return (
          <>
            {lastAction && <ActionOutcome {...lastAction} />}
            <Select
              label="Action"
              options={options}
              value={choice}
              onChange={(event) => setChoice(event.currentTarget.value)}
            />
            {choice ? (
              <Form
                key={choice}
                submitLabel={skill ? "Start" : tool?.writes ? `Run ${humanizeName(tool.name)}` : "Look up"}
                onSubmit={handleSubmit}
                onCancel={onClose}
              >
                <InputFields inputs={inputs} records={records} defaultValues={defaultValues} />
                {tool?.writes && (
                  <Notice tone="warning">
                    This is a real change, and the customer is not asked first.
                    {tool.policy && ` It runs only if this holds: ${tool.policy}`}
                  </Notice>
                )}
              </Form>
            ) : (
              <small>What you run here is recorded as an episode, which a skill can be learned from.</small>
            )}
          </>
        );
      }}
    </QueryBoundary>
  );
}

export function RunActionButton(props: RunActionProps) {
  const [isOpen, setIsOpen] = useState(false);
  const closeDialog = () => setIsOpen(false);
  return (
    <>
      <Button variant="ghost" icon="play" onClick={() => setIsOpen(true)}>
        Run an action
      </Button>
      {isOpen && (
        <Dialog title="Run an action" onClose={closeDialog}>
          <ActionPicker {...props} onClose={closeDialog} />
        </Dialog>
      )}
    </>
  );
}
