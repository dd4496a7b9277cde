// The trial inspector: graph, variables, model calls and trace.

import { useState } from "preact/hooks";
import type { Api } from "../api/client";
import { GraphView, type VisitedPath } from "../graph/graph-view";
import { Trace } from "../trace/trace";
import { filterVariants } from "../trace/variants";
import { SegmentedControl } from "../ui/controls";
import { EmptyState } from "../ui/layout";
import { ValueList } from "../ui/values";

export function TrialInspector({
  outline,
  visitedPath,
  turns,
}: {
  outline?: Api["ProcedureOutline"];
  visitedPath?: VisitedPath;
  turns: Api["TrialTurnView"][];
}) {
  const [activePane, setActivePane] = useState<"variables" | "calls" | "trace">("variables");
  const events = turns.flatMap((turn) => turn.trace.events);
  const calls = filterVariants(events, "model");
  // An ended run has no variables, so use the last turn that has any.
  const variables = turns.findLast((turn) => Object.keys(turn.variables).length)?.variables;
  const panes = {
    variables: variables ? (
      <ValueList values={variables} formatName={(name) => `@${name}`} />
    ) : (
      <p class="muted">Answers and look-ups appear here as the trial goes.</p>
    ),
    calls: calls.length ? (
      <Trace events={calls.map((model) => ({ model }))} />
    ) : (
      <p class="muted">
        {turns.length
          ? "None so far. Code has handled every message."
          : "Each question put to a model appears here, with its answer and cost."}
      </p>
    ),
    trace: events.length ? <Trace events={events} /> : <p class="muted">Every step, choice and action appears here.</p>,
  };
  return (
    <aside class="inspector" aria-label="Inside the trial">
      {outline ? (
        <GraphView outline={outline} visitedPath={visitedPath} />
      ) : (
        <EmptyState icon="branch" title="No map yet">
          It is drawn once the document has no errors.
        </EmptyState>
      )}
      <div class="inspector-details">
        <SegmentedControl
          label="Details"
          options={{ variables: "Variables", calls: `Model calls (${calls.length})`, trace: "Trace" }}
          value={activePane}
          onChange={setActivePane}
        />
        <section tabIndex={0} aria-label="Trial details">
          {panes[activePane]}
        </section>
      </div>
    </aside>
  );
}
