// Lays out a procedure's graph in one narrow column, in document order. Branches are indented, and jumps are routed
// through lanes on the right.

import type { Api } from "../api/client";

type Node = Api["OutlineNode"];
type Edge = Api["OutlineEdge"];

export const ROW_HEIGHT = 18;
const BOX_RIGHT_EDGE = 286;
const MARGIN = 14;
const INDENT = 30;
const MAX_DEPTH = 4;
const LANE_WIDTH = 9;
const MAX_LANES = 12;
/** The horizontal offset of a vertical edge from its box's left side. */
const EDGE_INSET = 15;

export interface NodeBox {
  node: Node;
  /** The node leads to the end node. This is shown as a row in the box, to avoid a long edge. */
  isTerminal: boolean;
  label?: string;
  /** The step of the successor node, if that is a different step. */
  nextStep?: number | null;
  depth: number;
  index: number;
  x: number;
  y: number;
  width: number;
  height: number;
}

function layoutBoxes({ nodes, edges }: Api["ProcedureOutline"]): Map<number, NodeBox> {
  const sortedNodes = nodes.toSorted(
    (left, right) => (left.step ?? Infinity) - (right.step ?? Infinity) || left.id - right.id,
  );
  const endNode = sortedNodes.find((node) => node.kind === "end");
  const terminalNodeIds = new Set(edges.filter((edge) => edge.to === endNode?.id).map((edge) => edge.from));
  const edgesByTarget = Map.groupBy(edges, (edge) => edge.to);
  const boxes = new Map<number, NodeBox>();
  let y = 0;
  for (const [index, node] of sortedNodes.entries()) {
    const incoming = (edgesByTarget.get(node.id) ?? []).flatMap((edge) => {
      const from = boxes.get(edge.from);
      return from && from.node.step === node.step ? [{ from, label: edge.label ?? undefined }] : [];
    });
    const label = incoming.length === 1 ? incoming[0]?.label : undefined;
    const parentDepth = Math.min(...incoming.map(({ from }) => from.depth));
    // A join node returns to the depth of the condition where its branches diverged.
    const isJoin = incoming.length > 1 && incoming.every(({ from, label }) => label || from.node.kind !== "condition");
    let depth = 0;
    if (label) depth = parentDepth + 1;
    else if (isJoin) depth = Math.max(0, parentDepth - 1);
    else if (incoming.length > 0) depth = parentDepth;
    const isTerminal =
      node.kind === "instruction" && terminalNodeIds.has(node.id) && (depth > 0 || sortedNodes[index + 1] !== endNode);
    const x = MARGIN + INDENT * Math.min(depth, MAX_DEPTH);
    const height = 12 + ROW_HEIGHT * Math.max(1, node.operations.length + Number(isTerminal));
    y += label ? 28 : 16;
    boxes.set(node.id, { node, isTerminal, label, depth, index, x, y, width: BOX_RIGHT_EDGE - x, height });
    y += height;
  }
  return boxes;
}

export function layoutGraph(outline: Api["ProcedureOutline"]) {
  const boxesById = layoutBoxes(outline);
  const boxes = [...boxesById.values()];
  const lanes: { to: NodeBox; top: number; bottom: number }[][] = [];

  const routeThroughLane = (from: NodeBox, to: NodeBox): string => {
    const start = from.y + from.height - 9;
    const end = to.y + 9;
    const span = { to, top: Math.min(start, end), bottom: Math.max(start, end) };
    const freeLaneIndex = lanes.findIndex((lane) =>
      lane.every((occupied) => occupied.to === to || occupied.bottom < span.top || occupied.top > span.bottom),
    );
    const lane = freeLaneIndex < 0 ? Math.min(lanes.length, MAX_LANES - 1) : freeLaneIndex;
    lanes[lane] ??= [];
    lanes[lane].push(span);
    const x = BOX_RIGHT_EDGE + 14 + lane * LANE_WIDTH;
    const cornerY = end > start ? 6 : -6;
    return `M${BOX_RIGHT_EDGE} ${start}H${x - 6}q6 0 6 ${cornerY}V${end - cornerY}q0 ${cornerY} -6 ${cornerY}H${BOX_RIGHT_EDGE}`;
  };
  const routeEdge = (from: NodeBox, to: NodeBox): string => {
    const isUnobstructed =
      to.index > from.index && boxes.slice(from.index + 1, to.index).every((box) => box.x > from.x);
    if (!isUnobstructed) return routeThroughLane(from, to);
    const start = `M${from.x + EDGE_INSET} ${from.y + from.height}`;
    return to.x > from.x ? `${start}V${to.y + 9}q0 6 6 6H${to.x}` : `${start}V${to.y}`;
  };
  const arrows = outline.edges.flatMap((edge): { edge: Edge; path: string }[] => {
    const from = boxesById.get(edge.from);
    const to = boxesById.get(edge.to);
    if (from && to?.node.step !== from.node.step) from.nextStep = to?.node.step;
    return from && to && !from.isTerminal ? [{ edge, path: routeEdge(from, to) }] : [];
  });
  const lastBox = boxes.at(-1);
  return {
    boxes,
    arrows,
    width: BOX_RIGHT_EDGE + MARGIN + Math.max(2, lanes.length) * LANE_WIDTH,
    height: lastBox ? lastBox.y + lastBox.height + MARGIN : 0,
  };
}
