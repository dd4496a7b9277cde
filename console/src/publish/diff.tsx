// A line diff with word-level highlights and collapsed unchanged ranges.

import "./publish.css";
import { diffArrays, diffWordsWithSpace } from "diff";
import { useMemo, useState } from "preact/hooks";
import type { Api } from "../api/client";
import { STEP_MARKER } from "../editor/steps";
import { formatCount } from "../ui/format";

type DiffLine = Api["DiffLine"];

const CONTEXT_LINES = 2;
const SIGNS = { same: "", added: "+", removed: "−" };
/** Above this edit distance, two lines are too different for word highlights to be useful. */
const MAX_WORD_EDITS = 16;

/** Recomputes the diff, so that a step that was only renumbered is not shown as changed. */
function rediffIgnoringStepNumbers(lines: DiffLine[]): DiffLine[] {
  const getLinesExcept = (excludedKind: DiffLine["kind"]) =>
    lines.filter((line) => line.kind !== excludedKind).map((line) => line.text);
  const isSameIgnoringNumber = (left: string, right: string) =>
    left.replace(STEP_MARKER, "\n") === right.replace(STEP_MARKER, "\n");
  const parts = diffArrays(getLinesExcept("added"), getLinesExcept("removed"), {
    comparator: isSameIgnoringNumber,
    timeout: 200,
  });
  return parts?.some((part) => part.added || part.removed) ? toDiffLines(parts) : lines;
}

export const toDiffLines = (parts: { added: boolean; removed: boolean; value: string[] }[]): DiffLine[] =>
  parts.flatMap(({ added, removed, value }) =>
    value.map((text): DiffLine => ({ kind: added ? "added" : removed ? "removed" : "same", text })),
  );

/** The line that replaces, or is replaced by, `lines[index]` in a hunk with equal numbers of each. */
function findCounterpart(lines: DiffLine[], index: number): DiffLine | undefined {
  const isChanged = (lineIndex: number) => (lines[lineIndex]?.kind ?? "same") !== "same";
  let start = index;
  let end = index;
  while (isChanged(start - 1) && index - start < 50) start--;
  while (isChanged(end) && end - index < 50) end++;
  const half = (end - start) / 2;
  const counterpart = lines[index < start + half ? index + half : index - half];
  return counterpart?.kind === lines[index]?.kind ? undefined : counterpart;
}

function WordDiff({ line, counterpart }: { line: DiffLine; counterpart?: DiffLine }) {
  const parts = counterpart && diffWordsWithSpace(counterpart.text, line.text, { maxEditLength: MAX_WORD_EDITS });
  if (!parts) return <>{line.text}</>;
  return (
    <>
      {parts.map(({ added, removed, value }, index) => !removed && (added ? <mark key={index}>{value}</mark> : value))}
    </>
  );
}

export function DiffView({ lines: rawLines }: { lines: DiffLine[] }) {
  const lines = useMemo(() => rediffIgnoringStepNumbers(rawLines), [rawLines]);
  const [isExpanded, setIsExpanded] = useState(false);
  const isVisible = lines.map(
    (_, index) =>
      isExpanded ||
      lines.slice(Math.max(0, index - CONTEXT_LINES), index + CONTEXT_LINES + 1).some((line) => line.kind !== "same"),
  );
  const renderRow = (line: DiffLine, index: number) => {
    if (isVisible[index]) {
      const Element = ({ same: "span", added: "ins", removed: "del" } as const)[line.kind];
      return (
        <div key={index} class={`diff-${line.kind}`} data-sign={SIGNS[line.kind]}>
          <Element class="pre-wrap">
            <WordDiff line={line} counterpart={line.kind === "same" ? undefined : findCounterpart(lines, index)} />
          </Element>
        </div>
      );
    }
    if (isVisible[index - 1] === false) return null;
    const nextVisibleIndex = isVisible.indexOf(true, index);
    return (
      <button key={index} type="button" onClick={() => setIsExpanded(true)}>
        Show {formatCount((nextVisibleIndex < 0 ? lines.length : nextVisibleIndex) - index, "unchanged line")}
      </button>
    );
  };
  return <div class="diff">{lines.map(renderRow)}</div>;
}
