// Run outcomes as totals, as a stacked bar and as a daily chart.

import type { Api } from "../api/client";
import { formatCount, formatDate, formatNumber, formatPercent } from "../ui/format";

type RunStats = Api["RunStats"];

export const OUTCOME_LABELS = {
  completed: "Completed",
  handed_off: "Handed off",
  declined: "Declined",
  stopped: "Stopped",
  abandoned: "Abandoned",
} as const;

export type Outcome = keyof typeof OUTCOME_LABELS;

export const OUTCOMES = Object.keys(OUTCOME_LABELS) as Outcome[];

const countEndedRuns = (counts: RunStats): number => OUTCOMES.reduce((sum, outcome) => sum + counts[outcome], 0);

/** A run that ended in the period may have started before it, so the ended count can exceed `started`. */
export const countRuns = (counts: RunStats): number => Math.max(counts.started, countEndedRuns(counts));

export const formatPerTurn = (amount: number, { turns }: RunStats, decimals = 0): string =>
  turns ? formatNumber(amount / turns, decimals) : "–";

export function OutcomeTotals({ counts }: { counts: RunStats }) {
  const renderTile = (title: string, value: string, note: string, outcome?: Outcome) => (
    <div key={title}>
      <dt>
        {outcome && <i class={`swatch ${outcome}`} />}
        {title}
      </dt>
      <dd>
        <strong>{value}</strong> <small>{note}</small>
      </dd>
    </div>
  );
  return (
    <dl class="outcome-totals">
      {renderTile("Started", formatNumber(counts.started), "")}
      {OUTCOMES.map((outcome) =>
        renderTile(
          OUTCOME_LABELS[outcome],
          formatNumber(counts[outcome]),
          formatPercent(counts[outcome], countRuns(counts)),
          outcome,
        ),
      )}
      {renderTile(
        "Model calls a turn",
        formatPerTurn(counts.model_calls, counts, 2),
        `in ${formatCount(counts.turns, "turn")}`,
      )}
      {renderTile("Tokens a turn", formatPerTurn(counts.tokens_in + counts.tokens_out, counts), "")}
    </dl>
  );
}

/** One segment per outcome, as a fraction of `total`. The remainder shows the grey background. */
export function OutcomeBar({ counts, total }: { counts: Partial<Record<Outcome, number>>; total: number }) {
  return (
    <>
      {OUTCOMES.map(
        (outcome) =>
          !!counts[outcome] && (
            <i key={outcome} class={outcome} style={{ flexBasis: `${(100 * (counts[outcome] ?? 0)) / total}%` }} />
          ),
      )}
    </>
  );
}

export function DailyChart({ days }: { days: Api["DailyStats"][] }) {
  const sortedDays = days.toSorted((left, right) => left.day.localeCompare(right.day));
  const maxRuns = Math.max(1, ...days.map(({ counts }) => countRuns(counts)));
  const describeDay = ({ day, counts }: Api["DailyStats"]) => {
    const outcomeTexts = OUTCOMES.filter((outcome) => counts[outcome]).map(
      (outcome) => `${formatNumber(counts[outcome])} ${OUTCOME_LABELS[outcome].toLowerCase()}`,
    );
    return `${formatDate(day)}: ${[`${formatNumber(counts.started)} started`, ...outcomeTexts].join(", ")}`;
  };
  return (
    <figure class="daily-chart">
      <small>{formatNumber(maxRuns)}</small>
      <ol>
        {sortedDays.map((dayCounts) => (
          <li key={dayCounts.day} title={describeDay(dayCounts)}>
            <span class="visually-hidden">{describeDay(dayCounts)}</span>
            <span class="bar" style={{ height: `${(100 * countRuns(dayCounts.counts)) / maxRuns}%` }}>
              <OutcomeBar counts={dayCounts.counts} total={countRuns(dayCounts.counts)} />
            </span>
          </li>
        ))}
      </ol>
      <figcaption>
        {[sortedDays[0], sortedDays.at(-1)].map(
          (dayCounts) => dayCounts && <small key={dayCounts.day}>{formatDate(dayCounts.day)}</small>,
        )}
      </figcaption>
    </figure>
  );
}
