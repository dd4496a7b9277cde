// A single skill: its steps, trust stage and run history.

import { useMemo } from "preact/hooks";
import { type Api, api, createRequestId, unwrapResponse } from "../api/client";
import { useQuery } from "../api/hooks";
import { buildHref, navigate } from "../shell/route";
import { useHasRight } from "../shell/session";
import { AsyncButton, downloadFile, Field, type FormValues } from "../ui/controls";
import { FormDialogButton } from "../ui/dialog";
import { formatDateTime, formatTitle } from "../ui/format";
import { BackLink, Badge, Card, EmptyState, Notice, Page, QueryBoundary, RelativeTime } from "../ui/layout";
import { showToast } from "../ui/toast";
import { ValueList } from "../ui/values";
import { SkillDiagnosticList, SkillSteps } from "./gates";
import { InputFields, parseInputs } from "./inputs";
import { describeRunTrigger, useOpenRuns, WaitingRuns } from "./open-runs";
import { describeRunOutcome, SkillRunView } from "./run";
import { TrustStageIndicator } from "./trust-stage";

const SOURCE_LABELS: Record<Api["SkillSource"], string> = {
  learned: "Learned",
  supplied: "Written",
  imported: "Imported",
};
const NO_RECORDS = new Map();

export function SkillPage({ name }: { name: string }) {
  const canPublish = useHasRight("publish");
  const params = { path: { name } };
  const skillQuery = useQuery(() => unwrapResponse(api.GET("/v1/skills/{name}", { params })));
  const historyQuery = useQuery(() => unwrapResponse(api.GET("/v1/skills/{name}/history", { params })));
  const openRunsQuery = useOpenRuns(name);
  const reloadAll = () => Promise.all([skillQuery.reload(), historyQuery.reload(), openRunsQuery.reload()]);
  const inputs = skillQuery.data?.inputs ?? [];
  const requestId = useMemo(createRequestId, [historyQuery.data]);

  const startRun = async (formValues: FormValues) => {
    const run = await unwrapResponse(
      api.POST("/v1/skills/{name}/runs", {
        params,
        body: { id: requestId, inputs: parseInputs(inputs, NO_RECORDS, formValues) },
      }),
    );
    const { label, reason, tone } = describeRunOutcome(run);
    if (run.end) showToast(`${label}. ${reason}`, tone === "error" ? "error" : "success");
    await reloadAll();
  };
  const exportSkill = async () =>
    downloadFile(
      `${name}.skill.json`,
      JSON.stringify(await unwrapResponse(api.GET("/v1/skills/{name}/export", { params })), null, 2),
    );
  const retireSkill = () =>
    unwrapResponse(api.DELETE("/v1/skills/{name}", { params })).then(() => navigate(buildHref("skills")));
  const actions = skillQuery.data && (
    <>
      {canPublish && (
        <FormDialogButton
          buttonText="Retire"
          buttonVariant="ghost"
          title="Retire this skill?"
          variant="danger"
          submitLabel="Retire"
          onSubmit={retireSkill}
        >
          <p>It stops running, and the trust that it has earned is lost.</p>
        </FormDialogButton>
      )}
      {skillQuery.data.passes_every_gate && (
        <AsyncButton icon="download" action={exportSkill}>
          Export
        </AsyncButton>
      )}
      <FormDialogButton
        buttonText="Run"
        buttonVariant="primary"
        icon="play"
        title={`Run ${formatTitle(name)}`}
        submitLabel="Start"
        onSubmit={startRun}
      >
        <p class="muted">Its actions are real. To run it for a customer, start it from their conversation.</p>
        <InputFields inputs={inputs} records={NO_RECORDS} />
      </FormDialogButton>
    </>
  );
  const subtitle = skillQuery.data && (
    <>
      {SOURCE_LABELS[skillQuery.data.source]} by {skillQuery.data.by}, <RelativeTime at={skillQuery.data.at} />.
    </>
  );
  return (
    <Page
      title={formatTitle(name)}
      subtitle={subtitle}
      backLink={<BackLink href={buildHref("skills")} label="All skills" />}
      actions={actions}
    >
      <QueryBoundary query={skillQuery}>
        {(skill) => (
          <>
            <TrustStageIndicator skill={skill} />
            <WaitingRuns runs={openRunsQuery.data} onRunUpdated={reloadAll} />
            {skill.problems.length > 0 && (
              <Notice tone="warning">
                <strong>
                  {skill.passes_every_gate
                    ? "The gates have warnings."
                    : "Procedures cannot use it, and it cannot be exported."}
                </strong>
                <SkillDiagnosticList diagnostics={skill.problems} />
              </Notice>
            )}
            <div class="columns">
              <Card title="History" subtitle="Its stage is worked out from these runs. A failure costs a stage.">
                <QueryBoundary query={historyQuery}>
                  {({ runs }) =>
                    runs.length ? (
                      <ol class="list">
                        {runs.map((run) => (
                          <RunHistoryItem key={run.id} run={run} onRunUpdated={reloadAll} />
                        ))}
                      </ol>
                    ) : (
                      <EmptyState icon="clock" title="No run has ended yet" />
                    )
                  }
                </QueryBoundary>
              </Card>
              <div class="stack">
                <Card title="Steps">
                  <SkillSteps steps={skill.steps} />
                </Card>
                {(skill.schedule || skill.stage === "second_nature") && (
                  <ScheduleCard skill={skill} onChanged={reloadAll} />
                )}
              </div>
            </div>
          </>
        )}
      </QueryBoundary>
    </Page>
  );
}

function RunHistoryItem({ run, onRunUpdated }: { run: Api["SkillRun"]; onRunUpdated: () => unknown }) {
  const { label, tone } = describeRunOutcome(run);
  return (
    <li>
      <details class="run-history-item" open={run.unsettled}>
        <summary>
          <Badge tone={tone}>{label}</Badge> Started by {describeRunTrigger(run)}{" "}
          <small>
            <RelativeTime at={run.ended_at ?? run.started_at} />
          </small>
        </summary>
        <div class="stack indented">
          <SkillRunView run={run} onRunUpdated={onRunUpdated} />
          <ValueList values={run.values} />
          {run.conversation && <a href={buildHref("conversations", run.conversation)}>Open the conversation</a>}
        </div>
      </details>
    </li>
  );
}

function ScheduleCard({
  skill: { name, inputs, schedule },
  onChanged,
}: {
  skill: Api["SkillView"];
  onChanged: () => unknown;
}) {
  const params = { path: { name } };
  const saveSchedule = (formValues: FormValues) =>
    unwrapResponse(
      api.PUT("/v1/skills/{name}/schedule", {
        params,
        body: { every: formValues.getText("schedule every"), inputs: parseInputs(inputs, NO_RECORDS, formValues) },
      }),
    ).then(onChanged);
  const scheduleButton = schedule ? (
    <AsyncButton action={() => unwrapResponse(api.DELETE("/v1/skills/{name}/schedule", { params })).then(onChanged)}>
      Stop
    </AsyncButton>
  ) : (
    <FormDialogButton
      buttonText="Set a schedule"
      title="Run it on a schedule"
      submitLabel="Schedule"
      onSubmit={saveSchedule}
    >
      <Field label="Every" name="schedule every" required placeholder="1 day" />
      <InputFields inputs={inputs} records={NO_RECORDS} />
    </FormDialogButton>
  );
  return (
    <Card
      title="Schedule"
      subtitle={schedule ? `Every ${schedule.every}. Next: ${formatDateTime(schedule.next)}.` : "It has none."}
      actions={useHasRight("publish") && scheduleButton}
    />
  );
}
