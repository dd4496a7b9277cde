// Renders a procedure's graph and highlights the path that a trial took.

import "./graph.css";
import { useEffect, useMemo, useRef } from "preact/hooks";
import type { Api } from "../api/client";
import { capitalize, formatTitle, humanizeName, truncateText } from "../ui/format";
import { ICON_PATHS, type IconName } from "../ui/icon";
import { EmptyState, type Tone } from "../ui/layout";
import { layoutGraph, type NodeBox, ROW_HEIGHT } from "./layout";

/** A larger graph would slow typing and be unreadable. */
const MAX_NODES = 500;
/** In SVG user units. */
const AVERAGE_CHARACTER_WIDTH = 6.1;

interface OperationStyle {
  icon: IconName;
  tone: Tone;
  formatLabel: (label: string) => string;
}

const OPERATION_STYLES: Partial<Record<string, OperationStyle>> = {
  say: { icon: "quote", tone: "neutral", formatLabel: (label) => label },
  ask: { icon: "question", tone: "success", formatLabel: (label) => `Ask for ${label}` },
  read: { icon: "search", tone: "info", formatLabel: (label) => `Look up ${humanizeName(label)}` },
  write: { icon: "pen", tone: "warning", formatLabel: (label) => `Do ${humanizeName(label)}` },
  set: { icon: "at", tone: "neutral", formatLabel: (label) => `Set ${label}` },
  call: { icon: "document", tone: "neutral", formatLabel: (label) => `Use ${humanizeName(label)}` },
  require: { icon: "shield", tone: "success", formatLabel: (label) => `Require ${humanizeName(label)}` },
  skill: { icon: "ladder", tone: "warning", formatLabel: (label) => `Run ${humanizeName(label)}` },
  attach: { icon: "photo", tone: "neutral", formatLabel: (label) => `Attach ${label}` },
  conclude: { icon: "shield", tone: "neutral", formatLabel: formatTitle },
  time: { icon: "clock", tone: "neutral", formatLabel: capitalize },
  handoff: { icon: "person", tone: "error", formatLabel: () => "Hand to a person" },
  stop: { icon: "stop", tone: "neutral", formatLabel: () => "Stop" },
};

function describeOperation({ kind, label }: Api["OutlineOperation"]): {
  icon: IconName;
  tone: Tone;
  text: string;
} {
  const { icon, tone, formatLabel }: OperationStyle = OPERATION_STYLES[kind] ?? {
    icon: "play",
    tone: "neutral",
    formatLabel: (label) => `${formatTitle(kind)} ${label}`,
  };
  return { icon, tone, text: formatLabel(label) };
}

function getNodeRows({ node, isTerminal, nextStep }: NodeBox): ReturnType<typeof describeOperation>[] {
  const endRow = { icon: "done", tone: "neutral", text: "End" } as const;
  if (node.kind === "end") return [endRow];
  if (node.kind === "condition") return [{ icon: "branch", tone: "neutral", text: "Decide" }];
  const rows = [...node.operations.map(describeOperation), ...(isTerminal ? [endRow] : [])];
  return rows.length
    ? rows
    : [{ icon: "forward", tone: "neutral", text: nextStep ? `Go to step ${nextStep}` : "Go on" }];
}

function GraphNode({ box, state }: { box: NodeBox; state: string }) {
  const { node, label, depth, x, y, width, height } = box;
  const left = depth === 0 && node.step ? 30 : 9;
  return (
    <g class={`graph-node ${state}`} transform={`translate(${x} ${y})`} data-step={node.step}>
      {label && (
        <text class="graph-label" x={2} y={-6}>
          <title>{label}</title>
          {truncateText(label, Math.floor(width / AVERAGE_CHARACTER_WIDTH))}
        </text>
      )}
      <rect width={width} height={height} rx={node.kind === "instruction" ? 8 : 15} />
      {depth === 0 && (
        <text class="graph-step" x={15} y={19} text-anchor="middle">
          {node.step}
        </text>
      )}
      {getNodeRows(box).map(({ icon, tone, text }, rowIndex) => (
        <g key={rowIndex} class={tone} transform={`translate(${left} ${8 + rowIndex * ROW_HEIGHT})`}>
          <title>{text}</title>
          <path class="graph-icon" d={ICON_PATHS[icon]} transform="scale(.58)" />
          <text x={19} y={11}>
            {truncateText(text, Math.floor((width - left - 24) / AVERAGE_CHARACTER_WIDTH))}
          </text>
        </g>
      ))}
    </g>
  );
}

/** The nodes and edges that a run has visited, and the node where it is waiting. */
export interface VisitedPath {
  nodes: ReadonlySet<number>;
  edges: ReadonlySet<Api["OutlineEdge"]>;
  activeNode?: number;
}

export function GraphView({ outline, visitedPath }: { outline: Api["ProcedureOutline"]; visitedPath?: VisitedPath }) {
  const containerRef = useRef<HTMLElement>(null);
  useEffect(() => {
    const container = containerRef.current;
    const activeNode = container?.querySelector(".active");
    if (!container || !activeNode) return;
    const offset = activeNode.getBoundingClientRect().top - container.getBoundingClientRect().top;
    container.scrollBy({ top: offset - container.clientHeight * 0.6 });
  }, [visitedPath]);
  // Preact skips an identical vnode, so memoizing avoids rendering the graph on each keystroke.
  const svg = useMemo(() => {
    if (outline.nodes.length > MAX_NODES)
      return (
        <EmptyState icon="branch" title="Too large to draw">
          The document still shows where the conversation is.
        </EmptyState>
      );
    const { boxes, arrows, width, height } = layoutGraph(outline);
    const getNodeState = (id: number) => {
      if (id === visitedPath?.activeNode) return "active";
      return visitedPath?.nodes.has(id) ? "visited" : "";
    };
    const renderEdges = (className: string, edgePaths: typeof arrows) =>
      edgePaths.map(({ edge, path }) => (
        <path key={`${edge.from} ${edge.arm}`} class={className} d={path} marker-end="url(#graph-arrowhead)" />
      ));
    return (
      <svg
        viewBox={`0 0 ${width} ${height}`}
        style={{ maxWidth: `${width * 1.1}px` }}
        role="img"
        aria-label={`The steps of ${outline.title}, and the ways between them`}
      >
        <marker
          id="graph-arrowhead"
          viewBox="0 0 8 8"
          refX="7"
          refY="4"
          markerWidth="7"
          markerHeight="7"
          markerUnits="userSpaceOnUse"
          orient="auto"
        >
          <path d="M0 0L8 4L0 8z" />
        </marker>
        <g>{renderEdges("graph-edge", arrows)}</g>
        <g>
          {renderEdges(
            "graph-edge visited",
            arrows.filter(({ edge }) => visitedPath?.edges.has(edge)),
          )}
        </g>
        {boxes.map((box) => (
          <GraphNode key={box.node.id} box={box} state={getNodeState(box.node.id)} />
        ))}
      </svg>
    );
  }, [outline, visitedPath]);
  return (
    <section class="graph" ref={containerRef} tabIndex={0} aria-label="Map">
      {svg}
    </section>
  );
}
