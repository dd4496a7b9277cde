// Queries for open skill runs, and the list of those that await staff.

import { type Api, api, unwrapResponse } from "../api/client";
import { useInterval, useQuery } from "../api/hooks";
import { buildHref } from "../shell/route";
import { formatCount, formatTitle } from "../ui/format";
import { Card, RelativeTime } from "../ui/layout";
import { showToast } from "../ui/toast";
import { describeRunOutcome, SkillRunView } from "./run";

export function describeRunTrigger({ start }: Api["SkillRun"]): string {
  return start.kind === "person"
    ? start.by
    : { procedure: "a procedure", event: "an event", schedule: "its schedule" }[start.kind];
}

export function useOpenRuns(skill?: string) {
  const runsQuery = useQuery(() => unwrapResponse(api.GET("/v1/skill-runs", { params: { query: { skill } } })));
  useInterval(3000, runsQuery.reload);
  return runsQuery;
}

const isAwaitingStaff = (run: Api["SkillRun"]): boolean => !!run.waiting || run.unsettled;

/** The number of runs that await staff. It is shown on every page, because a customer may be blocked on one. */
export function useWaitingRunCount(isStaff: boolean): number {
  const runsQuery = useQuery(async () => (isStaff ? unwrapResponse(api.GET("/v1/skill-runs")) : []));
  useInterval(5000, runsQuery.reload);
  return runsQuery.data?.filter(isAwaitingStaff).length ?? 0;
}

export function WaitingRuns({ runs = [], onRunUpdated }: { runs?: Api["SkillRun"][]; onRunUpdated: () => unknown }) {
  const waitingRuns = runs.filter(isAwaitingStaff);
  const handleRunUpdated = (run: Api["SkillRun"]) => {
    const { label, reason, tone } = describeRunOutcome(run);
    if (run.end) showToast(`${label}. ${reason}`, tone === "error" ? "error" : "success");
    return onRunUpdated();
  };
  const renderRow = (run: Api["SkillRun"]) => (
    <li key={run.id} class="stack waiting-run">
      <p class="row wrap">
        <span class="grow">
          <strong>{formatTitle(run.skill)}</strong>{" "}
          <small>
            started by {describeRunTrigger(run)}, <RelativeTime at={run.started_at} />
          </small>
        </span>
        {run.conversation && <a href={buildHref("conversations", run.conversation)}>Open the conversation</a>}
      </p>
      <SkillRunView run={run} onRunUpdated={handleRunUpdated} />
    </li>
  );
  return waitingRuns.length ? (
    <Card title="Waiting for a person" subtitle={`${formatCount(waitingRuns.length, "run")}, oldest first.`}>
      <ul class="list">{waitingRuns.slice(0, 20).map(renderRow)}</ul>
    </Card>
  ) : null;
}
