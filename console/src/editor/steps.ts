// Editor commands for numbered steps: Enter inserts a step and renumbers the following ones.

import { type ChangeSpec, EditorSelection, type EditorState, type Line, type StateCommand } from "@codemirror/state";

export const STEP_MARKER = /^(\d+)[.)]( +|$)/;
const GOTO_COMMAND = /(\/goto +(?:step +)?)(\d+)\b/gi;
const BRANCH_HEADER = /^\s*(\d+[.)] +)?(\([^)]*\) +)?(if|otherwise|for each)\b.*:\s*$/i;

interface Step {
  line: Line;
  digits: string;
  /** The number that `/goto` uses for this step. */
  number: number;
}

function parseSteps(state: EditorState): { steps: Step[]; isAutoNumbered: boolean } {
  const steps: Step[] = [];
  for (let number = 1; number <= state.doc.lines; number++) {
    const line = state.doc.line(number);
    const digits = STEP_MARKER.exec(line.text)?.[1];
    if (digits) steps.push({ line, digits, number: Number(digits) });
  }
  const isAutoNumbered = steps.length > 1 && steps.every((step) => step.number === 1);
  return {
    steps: isAutoNumbered ? steps.map((step, index) => ({ ...step, number: index + 1 })) : steps,
    isAutoNumbered,
  };
}

/** Returns the marker for a step inserted after `previousLine`, and the changes that renumber steps and jumps. */
export function planStepInsertion(state: EditorState, previousLine: Line): { marker: string; changes: ChangeSpec[] } {
  const { steps, isAutoNumbered } = parseSteps(state);
  const number = (steps.findLast((step) => step.line.number <= previousLine.number)?.number ?? 0) + 1;
  const laterSteps = steps.filter((step) => step.line.number > previousLine.number);
  const firstGapIndex = laterSteps.findIndex((step, index) => step.number !== number + index);
  const shiftedSteps = firstGapIndex < 0 ? laterSteps : laterSteps.slice(0, firstGapIndex);
  const changes: ChangeSpec[] = isAutoNumbered ? [] : shiftedSteps.flatMap((step) => incrementStepNumber(state, step));
  for (const jump of state.doc.toString().matchAll(GOTO_COMMAND)) {
    const [matchText, prefix = "", digits] = jump;
    const target = Number(digits);
    if (target >= number && target < number + shiftedSteps.length) {
      changes.push({ from: jump.index + prefix.length, to: jump.index + matchText.length, insert: String(target + 1) });
    }
  }
  return { marker: `${isAutoNumbered ? 1 : number}. `, changes };
}

/** When the marker gains a digit (9 to 10), the step's continuation lines are indented to match. */
function incrementStepNumber(state: EditorState, { line, digits, number }: Step): ChangeSpec[] {
  const insert = String(number + 1);
  const changes: ChangeSpec[] = [{ from: line.from, to: line.from + digits.length, insert }];
  for (let lineNumber = line.number + 1; insert.length > digits.length && lineNumber <= state.doc.lines; lineNumber++) {
    const { text, from } = state.doc.line(lineNumber);
    if (STEP_MARKER.test(text)) break;
    if (/^\s+\S/.test(text)) changes.push({ from, insert: " " });
  }
  return changes;
}

/** The length of the line's step marker or leading whitespace. */
export const getIndentWidth = (text: string): number => (STEP_MARKER.exec(text) ?? /^\s*/.exec(text))?.[0].length ?? 0;

const defineEditCommand =
  (
    planEdit: (
      state: EditorState,
      line: Line,
      position: number,
    ) => { from: number; to: number; insert: string; extraChanges?: ChangeSpec[] } | undefined,
  ): StateCommand =>
  ({ state, dispatch }) => {
    const { head: header, empty: isSelectionEmpty } = state.selection.main;
    const planned = isSelectionEmpty && !state.readOnly && planEdit(state, state.doc.lineAt(header), header);
    if (!planned) return false;
    const { extraChanges = [], ...mainChange } = planned;
    const changes = state.changes([mainChange, ...extraChanges]);
    const selection = EditorSelection.cursor(changes.mapPos(mainChange.from, -1) + mainChange.insert.length);
    dispatch(state.update({ changes, selection, scrollIntoView: true, userEvent: "input" }));
    return true;
  };

const planContinuationLine = (line: Line, position: number) => {
  const extraIndent = BRANCH_HEADER.test(line.text.slice(0, position - line.from)) ? 2 : 0;
  return { from: position, to: position, insert: `\n${" ".repeat(getIndentWidth(line.text) + extraIndent)}` };
};

/** Shift-Enter: inserts a continuation line in the current step. */
export const continueStep = defineEditCommand((_, line, position) => planContinuationLine(line, position));

/** Enter: inserts a continuation line after a branch header or within a multi-line step, and otherwise a new step. */
export const insertNextLine = defineEditCommand((state, line, position) => {
  const indentWidth = getIndentWidth(line.text);
  if (indentWidth === 0 || position < line.from + indentWidth) return undefined;
  const isStep = STEP_MARKER.test(line.text);
  const isBlank = line.length === indentWidth;
  if (isStep && isBlank) return { from: line.from, to: line.to, insert: "" };
  const hasContinuation = line.number < state.doc.lines && /^\s+\S/.test(state.doc.line(line.number + 1).text);
  if (hasContinuation || BRANCH_HEADER.test(line.text.slice(0, position - line.from)) || (!isStep && !isBlank))
    return planContinuationLine(line, position);
  const { marker, changes: extraChanges } = planStepInsertion(state, line);
  return isBlank
    ? { from: line.from, to: line.to, insert: marker, extraChanges }
    : { from: position, to: position, insert: `\n${marker}`, extraChanges };
});

/** Inserts a step after the one that contains the cursor. */
export const addStep = defineEditCommand((state, line) => {
  const { steps } = parseSteps(state);
  const nextStep = steps.find((step) => step.line.number > line.number && step !== steps[0]);
  const isInStep = !!steps[0] && steps[0].line.number <= line.number;
  let lastLine = state.doc.line(nextStep && isInStep ? nextStep.line.number - 1 : state.doc.lines);
  while (!lastLine.text.trim() && lastLine.number > 1) lastLine = state.doc.line(lastLine.number - 1);
  const { marker, changes: extraChanges } = planStepInsertion(state, lastLine);
  return { from: lastLine.to, to: lastLine.to, insert: `\n${marker}`, extraChanges };
});
