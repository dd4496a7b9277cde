// A procedure's steps, each with the number of runs that entered it and that ended in it.

import { type Api, api, unwrapResponse } from "../api/client";
import { useQuery } from "../api/hooks";
import { STEP_MARKER } from "../editor/steps";
import { buildHref } from "../shell/route";
import { useHasRight } from "../shell/session";
import { formatNumber } from "../ui/format";
import { Card, QueryBoundary } from "../ui/layout";
import { OUTCOME_LABELS, OutcomeBar } from "./outcomes";

const EXIT_OUTCOMES = ["handed_off", "declined", "stopped", "abandoned"] as const;
const ZERO_COUNTS: Api["StepStats"] = { entered: 0, declined: 0, handed_off: 0, abandoned: 0, stopped: 0 };

/** Fetches the published text of each step, keyed by the compiler's step number. */
async function fetchStepTexts(name: string): Promise<Map<number, string>> {
  const params = { path: { name } };
  const { published, source } = await unwrapResponse(api.GET("/v1/procedures/{name}", { params }));
  const { outline } = await unwrapResponse(
    api.POST("/v1/procedures/{name}/check", { params, body: { source: published ?? source } }),
  );
  const lines = (published ?? source).split(/\r?\n/);
  const getStepLines = ({ first_line, last_line }: Api["OutlineStep"]) =>
    lines
      .slice(first_line - 1, last_line)
      .map((line) => line.trim())
      .filter((line) => line && !line.startsWith(">"));
  return new Map(outline?.steps.map((step) => [step.number, getStepLines(step).join(" ").replace(STEP_MARKER, "")]));
}

export function StepFunnel({ name, steps }: { name: string; steps: Api["StepStatsRow"][] }) {
  const canRead = useHasRight("edit", "publish");
  // The counts are still shown if the procedure has no source or the user cannot read it.
  const textsQuery = useQuery(async () => (canRead ? fetchStepTexts(name).catch(() => null) : null), name);
  return (
    <QueryBoundary query={textsQuery}>
      {(texts) => <FunnelCard name={name} steps={steps} texts={texts} />}
    </QueryBoundary>
  );
}

function FunnelCard({
  name,
  steps,
  texts,
}: {
  name: string;
  steps: Api["StepStatsRow"][];
  texts: Map<number, string> | null;
}) {
  const countsByStep = new Map(steps.map(({ step, counts }) => [step, counts]));
  const stepNumbers = [...new Set([...countsByStep.keys(), ...(texts?.keys() ?? [])])].sort(
    (left, right) => left - right,
  );
  const maxEntered = Math.max(1, ...steps.map(({ counts }) => counts.entered));
  const renderRow = (stepNumber: number) => {
    const counts = countsByStep.get(stepNumber) ?? ZERO_COUNTS;
    return (
      <li key={stepNumber}>
        <span class="step-number">{stepNumber}</span>
        <p class="grow">{texts?.get(stepNumber) ?? `Step ${stepNumber}`}</p>
        <div class="funnel-metrics">
          <span class="row">
            <span class="grow">
              <span class="bar" style={{ width: `${(100 * counts.entered) / maxEntered}%` }}>
                <OutcomeBar counts={counts} total={counts.entered} />
              </span>
            </span>
            <b>{formatNumber(counts.entered)}</b>
          </span>
          <small>
            {EXIT_OUTCOMES.map(
              (outcome) =>
                counts[outcome] > 0 && (
                  <span key={outcome}>
                    <i class={`swatch ${outcome}`} />
                    {formatNumber(counts[outcome])} {OUTCOME_LABELS[outcome].toLowerCase()}
                  </span>
                ),
            )}
          </small>
        </div>
      </li>
    );
  };
  return (
    <Card
      title="Step by step"
      subtitle="How often each step was reached, and the runs that ended there. Steps are counted by number, over all versions."
      actions={
        texts && (
          <a class="button secondary" href={buildHref("procedures", name)}>
            Open the procedure
          </a>
        )
      }
    >
      <ol class="funnel">{stepNumbers.map(renderRow)}</ol>
    </Card>
  );
}
