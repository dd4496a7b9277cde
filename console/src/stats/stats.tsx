// Run statistics for the workspace and for a single procedure.

import "./stats.css";
import { type Api, api, unwrapResponse } from "../api/client";
import { usePagination, useQuery } from "../api/hooks";
import { NewProcedureButton } from "../procedures/procedures";
import { getProcedureTitle, useProcedures } from "../procedures/summary";
import { appendQuery, buildHref, type Route, replaceLocation } from "../shell/route";
import { useHasRight } from "../shell/session";
import { Pager, SegmentedControl } from "../ui/controls";
import { formatCount, formatNumber, truncateText } from "../ui/format";
import { BackLink, Card, EmptyState, Page, QueryBoundary, RelativeTime } from "../ui/layout";
import { StepFunnel } from "./funnel";
import { countRuns, DailyChart, formatPerTurn, OUTCOME_LABELS, OUTCOMES, OutcomeBar, OutcomeTotals } from "./outcomes";

const PERIODS = { "7": "7 days", "30": "30 days", "90": "90 days" };

export function StatsPage({ path: [name], query }: Route) {
  const requestedDays = query.get("days") ?? "";
  const days = (Object.hasOwn(PERIODS, requestedDays) ? requestedDays : "30") as keyof typeof PERIODS;
  const procedures = useProcedures().data;
  const getTitle = (name: string) =>
    getProcedureTitle(procedures?.find((procedure) => procedure.name === name) ?? { name });
  const periodSelector = (
    <SegmentedControl
      label="Period"
      options={PERIODS}
      value={days}
      onChange={(days) =>
        replaceLocation(appendQuery(name ? buildHref("insight", name) : buildHref("insight"), { days }))
      }
    />
  );
  return name ? (
    <Page
      title={getTitle(name)}
      subtitle="How far customers get, and where they leave."
      backLink={<BackLink href={appendQuery(buildHref("insight"), { days })} label="All procedures" />}
      actions={periodSelector}
    >
      <ProcedureStats name={name} days={Number(days)} />
    </Page>
  ) : (
    <Page title="Insight" subtitle="What customers started, how it ended, and what it cost." actions={periodSelector}>
      <WorkspaceStats days={Number(days)} getTitle={getTitle} />
    </Page>
  );
}

function Overview({ total, days }: Pick<Api["StatsResponse"], "total" | "days">) {
  return (
    <>
      <OutcomeTotals counts={total} />
      <Card title="Runs by day">
        {countRuns(total) ? (
          <DailyChart days={days} />
        ) : (
          <EmptyState icon="chart" title="Nothing in this period">
            Figures appear a few seconds after a customer starts a procedure. Trials are not counted.
          </EmptyState>
        )}
      </Card>
    </>
  );
}

function ProcedureStats({ name, days }: { name: string; days: number }) {
  const statsQuery = useQuery(
    () => unwrapResponse(api.GET("/v1/insight/{name}", { params: { path: { name }, query: { days } } })),
    `${name} ${days}`,
  );
  return (
    <QueryBoundary query={statsQuery}>
      {(stats) => (
        <>
          <Overview {...stats} />
          {stats.steps.length > 0 && <StepFunnel name={name} steps={stats.steps} />}
        </>
      )}
    </QueryBoundary>
  );
}

function WorkspaceStats({ days, getTitle }: { days: number; getTitle: (name: string) => string }) {
  const statsQuery = useQuery(
    () => unwrapResponse(api.GET("/v1/insight", { params: { query: { days } } })),
    String(days),
  );
  const isStaff = useHasRight("staff");
  const renderRow = ({ name, counts }: Api["ProcedureStatsRow"]) => (
    <tr key={name}>
      <th scope="row">
        <a href={appendQuery(buildHref("insight", name), { days: String(days) })}>{getTitle(name)}</a>
        <span class="bar">
          <OutcomeBar counts={counts} total={countRuns(counts)} />
        </span>
      </th>
      {(["started", ...OUTCOMES] as const).map((column) => (
        <td key={column} class="number">
          {formatNumber(counts[column])}
        </td>
      ))}
      <td class="number">{formatPerTurn(counts.model_calls, counts, 2)}</td>
      <td class="number">{formatPerTurn(counts.tokens_in + counts.tokens_out, counts)}</td>
    </tr>
  );
  return (
    <QueryBoundary query={statsQuery}>
      {(stats) => (
        <>
          <Overview {...stats} />
          {stats.procedures.length > 0 && (
            <Card title="By procedure" subtitle="Open one to see at which steps customers leave.">
              <div class="table-scroll">
                <table class="by-procedure">
                  <thead>
                    <tr>
                      <th>Procedure</th>
                      {["Started", ...Object.values(OUTCOME_LABELS), "Calls a turn", "Tokens a turn"].map((title) => (
                        <th key={title} class="number">
                          {title}
                        </th>
                      ))}
                    </tr>
                  </thead>
                  <tbody>{stats.procedures.map(renderRow)}</tbody>
                </table>
              </div>
            </Card>
          )}
          <Card
            title="Requests that matched nothing"
            subtitle={`${formatCount(stats.total.unmatched, "request")} in this period. They show which procedure to write next.`}
          >
            {isStaff && <UnmatchedRequests />}
          </Card>
        </>
      )}
    </QueryBoundary>
  );
}

function UnmatchedRequests() {
  const canEdit = useHasRight("edit");
  const pagination = usePagination<string>();
  const pageQuery = useQuery(
    () => unwrapResponse(api.GET("/v1/unmatched", { params: { query: { cursor: pagination.cursor, limit: 10 } } })),
    pagination.cursor,
  );
  return (
    <QueryBoundary query={pageQuery}>
      {({ requests, next }) => (
        <>
          {requests.length > 0 && (
            <ul class="list">
              {requests.map(({ conversation, at, text }) => (
                <li key={conversation + at} class="list-item wrap">
                  <a class="grow pre-wrap plain-link" href={buildHref("conversations", conversation)}>
                    <bdi>{truncateText(text, 300)}</bdi>
                  </a>
                  <RelativeTime at={at} />
                  {canEdit && <NewProcedureButton phrase={[...text].slice(0, 100).join("")} />}
                </li>
              ))}
            </ul>
          )}
          <Pager pagination={pagination} nextCursor={next} />
        </>
      )}
    </QueryBoundary>
  );
}
