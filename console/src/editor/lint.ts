// Lints the text with the server's compiler on each change. At most one request is in flight, for the latest text.

import { type Diagnostic, setDiagnostics } from "@codemirror/lint";
import { type EditorView, ViewPlugin } from "@codemirror/view";
import { type Api, getErrorMessage } from "../api/client";
import { toSentence } from "../ui/format";
import { outlineTags } from "./decorations";

export interface LintSource {
  name: string;
  checkSource: (source: string) => Promise<Api["CheckResponse"]>;
  onChecked: (checkResult: Api["CheckResponse"]) => void;
  onFailed: (reason: string) => void;
}

const RETRY_DELAY_MS = 3000;

export const formatFixLabel = ({ insert }: Api["TextEdit"]): string =>
  insert.trim() ? `Change to ${insert.trim()}` : "Remove it";

export function applyFix(view: EditorView, fix: Api["TextEdit"]): void {
  view.dispatch({ changes: fix, selection: { anchor: fix.from + fix.insert.length }, userEvent: "input.fix" });
  view.focus();
}

function toEditorDiagnostic(
  { from, to, severity, message, help, fix }: Api["EditorDiagnostic"],
  view: EditorView,
): Diagnostic {
  const { doc } = view.state;
  // A fix's offsets are valid only for the document that was checked.
  const applyIfUnchanged = () => {
    if (fix && view.state.doc === doc) applyFix(view, fix);
  };
  const actions = fix && !view.state.readOnly ? [{ name: formatFixLabel(fix), apply: applyIfUnchanged }] : [];
  return {
    from: Math.min(from, doc.length),
    to: Math.min(to, doc.length),
    severity: severity === "note" ? "info" : severity,
    message: [message, help]
      .flatMap((part) => (part ? toSentence(part) : []))
      .join(" ")
      .replace(/`([^`]*)`/g, "“$1”"),
    actions,
  };
}

export const createLintExtension = (getLintSource: () => LintSource) =>
  ViewPlugin.define((view) => {
    let isLintPending = false;
    let isRequestInFlight = false;
    let isDestroyed = false;
    async function requestLint() {
      isLintPending = true;
      if (isRequestInFlight) return;
      isRequestInFlight = true;
      while (isLintPending && !isDestroyed) {
        isLintPending = false;
        try {
          const checkResult = await getLintSource().checkSource(view.state.doc.toString());
          if (isLintPending || isDestroyed) continue;
          const diagnostics = checkResult.problems
            .filter((diagnostic) => diagnostic.procedure === getLintSource().name)
            .map((diagnostic) => toEditorDiagnostic(diagnostic, view));
          const effects = checkResult.outline ? outlineTags.effectType.of(checkResult.outline) : [];
          view.dispatch(setDiagnostics(view.state, diagnostics), { effects });
          getLintSource().onChecked(checkResult);
        } catch (error) {
          getLintSource().onFailed(getErrorMessage(error));
          setTimeout(requestLint, RETRY_DELAY_MS);
        }
      }
      isRequestInFlight = false;
    }
    void requestLint();
    return {
      requestLint,
      update({ docChanged }) {
        if (docChanged) void requestLint();
      },
      destroy() {
        isDestroyed = true;
      },
    };
  });
