// Derives a trial's progress through one procedure from its trace.

import type { Api } from "../api/client";
import type { VisitedPath } from "../graph/graph-view";
import { parseVariant } from "../trace/variants";

export interface Progress extends VisitedPath {
  steps: ReadonlySet<number>;
  /** The step where the run is waiting, possibly inside a procedure that the step called. */
  step?: number;
}

export function getProgress(name: string, turns: Api["TrialTurnView"][], outline?: Api["ProcedureOutline"]): Progress {
  const steps = new Set<number>();
  const nodes = new Set<number>();
  const edges = new Set<Api["OutlineEdge"]>();
  let step: number | undefined;
  let activeNode: number | undefined;
  const findNode = (id?: number) => outline?.nodes.find((node) => node.id === id);
  const visitNode = (id: number | undefined, incomingEdge?: Api["OutlineEdge"]) => {
    activeNode = id;
    if (id !== undefined) nodes.add(id);
    if (incomingEdge) edges.add(incomingEdge);
  };
  /** The trace records only steps and arms. The path between them is unique, so follow it until `isTarget`. */
  const walkTo = (isTarget: (node: Api["OutlineNode"]) => boolean): boolean => {
    const path: Api["OutlineEdge"][] = [];
    for (let node = findNode(activeNode); node; node = findNode(path.at(-1)?.to)) {
      if (isTarget(node)) {
        for (const edge of path) visitNode(edge.to, edge);
        return true;
      }
      const { id, kind } = node;
      const edge = kind === "instruction" && outline?.edges.find((edge) => edge.from === id);
      if (!edge || path.includes(edge)) break;
      path.push(edge);
    }
    return false;
  };

  for (const { kind, data } of turns.flatMap((turn) => turn.trace.events).map(parseVariant)) {
    if (kind === "started" && data.procedure === name) {
      for (const set of [steps, nodes, edges]) set.clear();
      visitNode(0);
    } else if (kind === "step" && data.procedure === name) {
      step = data.step;
      steps.add(step);
      const isInStep = (node: Api["OutlineNode"]) => node.step === data.step;
      if (!walkTo(isInStep)) visitNode(outline?.nodes.find(isInStep)?.id);
    } else if (kind === "arm" && data.procedure === name) {
      if (!walkTo((node) => node.id === data.node)) visitNode(data.node);
      const edge = outline?.edges.find((edge) => edge.from === data.node && (edge.arm ?? null) === (data.arm ?? null));
      if (edge) visitNode(edge.to, edge);
    } else if (kind === "ended" && data.procedure === name) {
      if (data.how === "completed") walkTo((node) => node.kind === "end");
      step = undefined;
      activeNode = undefined;
    }
  }
  const endState = turns.at(-1)?.trace.rest;
  return endState && parseVariant(endState).kind === "waiting"
    ? { steps, nodes, edges, step, activeNode }
    : { steps, nodes, edges };
}
