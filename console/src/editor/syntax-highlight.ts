// Syntax highlighting for headings, step markers, variables and commands.
// It is presentational only: the server's compiler defines the syntax.

import type { Line, Range, Text } from "@codemirror/state";
import { Decoration, type DecorationSet, type EditorView, ViewPlugin, type ViewUpdate } from "@codemirror/view";
import { getIndentWidth, STEP_MARKER } from "./steps";

/** The width of a step marker, and of each further space of indentation. */
const MARKER_WIDTH_EM = 2.5;
const SPACE_WIDTH_EM = 0.75;
const HEADER = /^[a-z]+( [a-z]+)?:/i;
const KEYWORD = /^(\([^)]*\) +)?(otherwise if|otherwise|if|for each)?\b/i;
const VARIABLE = /(?<![\p{L}\d\\])@[\p{L}_][\p{L}\d_]*(?:\.[\p{L}_][\p{L}\d_]*|\[\d+\])*/gu;
const TOKEN =
  /(?<quoted>["“](?:\\.|[^"”\\])*["”]?)|(?<code>`[^`]*`)|(?<=^|\s)\/(?<command>[a-z]+)(?![\w/])|(?<arrow>->)/gi;
const COMMAND_WITH_OPERAND = /^\/(read|write|call|require|skill) +[\p{L}\d_]+/iu;
const COMMAND_TONES: Record<string, string> = {
  read: "info",
  write: "warning",
  skill: "warning",
  ask: "success",
  handoff: "error",
};

/** The marker width of the step that contains `line`, or 0 before the first step. */
function findMarkerWidth(doc: Text, line: Line): number {
  for (let number = line.number; number >= 1; number--) {
    const marker = STEP_MARKER.exec(doc.line(number).text);
    if (marker) return marker[0].length;
  }
  return 0;
}

function decorateLine(line: Line, markerWidth: number, ranges: Range<Decoration>[]): void {
  const { text, from } = line;
  const addMark = (start: number, length: number, className: string, style?: string) => {
    if (length <= 0) return;
    const decoration = Decoration.mark({ class: className, attributes: style ? { style } : undefined });
    ranges.push(decoration.range(from + start, from + start + length));
  };
  const addLineClass = (className: string, style?: string) =>
    ranges.push(Decoration.line({ class: className, attributes: style ? { style } : undefined }).range(from));

  const heading = /^#+ /.exec(text);
  if (heading) {
    addLineClass(markerWidth ? "doc-heading" : "doc-title");
    addMark(0, heading[0].length, "doc-hash");
    return;
  }
  const indentWidth = getIndentWidth(text);
  const digits = STEP_MARKER.exec(text)?.[1];
  if (markerWidth && indentWidth) {
    const width =
      indentWidth < markerWidth
        ? (MARKER_WIDTH_EM * indentWidth) / markerWidth
        : MARKER_WIDTH_EM + (indentWidth - markerWidth) * SPACE_WIDTH_EM;
    addLineClass(digits ? "doc-line doc-step" : "doc-line", `--indent: ${width}em`);
    addMark(0, indentWidth, "doc-indent");
    if (digits) {
      addMark(0, digits.length, "doc-number");
      addMark(digits.length, 1, "doc-dot");
    }
  }
  const content = text.slice(indentWidth);
  if (content.startsWith(">")) {
    addMark(indentWidth, content.length, "doc-note");
    return;
  }
  const header = markerWidth ? null : HEADER.exec(text);
  if (header) {
    addLineClass("doc-header");
    addMark(0, header[0].length, "doc-label");
  }
  const prefixMatch = markerWidth ? (KEYWORD.exec(content) ?? /^(\([^)]*\) )/.exec(content)) : null;
  const [, name = "", keyword = ""] = prefixMatch ?? [];
  addMark(indentWidth, name.trimEnd().length, "doc-name");
  addMark(indentWidth + name.length, keyword.length, "doc-keyword");
  for (const token of text.matchAll(TOKEN)) {
    const { quoted, code, command } = token.groups ?? {};
    if (command) {
      const length = COMMAND_WITH_OPERAND.exec(text.slice(token.index))?.[0].length ?? token[0].length;
      addMark(token.index, length, `doc-command ${COMMAND_TONES[command.toLowerCase()] ?? "neutral"}`);
    } else if (quoted) {
      addMark(token.index, token[0].length, "doc-quoted");
    } else {
      addMark(token.index, token[0].length, code ? "doc-code" : "doc-arrow");
    }
  }
  for (const variable of text.matchAll(VARIABLE)) addMark(variable.index, variable[0].length, "doc-variable");
}

function decorateViewport({ state: { doc }, viewport }: EditorView): DecorationSet {
  const ranges: Range<Decoration>[] = [];
  const firstLine = doc.lineAt(viewport.from);
  const lastLine = doc.lineAt(viewport.to);
  let markerWidth = findMarkerWidth(doc, firstLine);
  for (let number = firstLine.number; number <= lastLine.number; number++) {
    const line = doc.line(number);
    markerWidth = STEP_MARKER.exec(line.text)?.[0].length ?? markerWidth;
    decorateLine(line, markerWidth, ranges);
  }
  return Decoration.set(ranges, true);
}

export const syntaxHighlight = ViewPlugin.define(
  (view) => ({
    decorations: decorateViewport(view),
    update(update: ViewUpdate) {
      if (update.docChanged || update.viewportChanged) this.decorations = decorateViewport(update.view);
    },
  }),
  { decorations: (plugin) => plugin.decorations },
);
