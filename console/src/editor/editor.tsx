// The procedure editor, with its toolbar and diagnostic list.

import "./editor.css";
import { acceptCompletion, closeBrackets, closeBracketsKeymap, startCompletion } from "@codemirror/autocomplete";
import { defaultKeymap, history, historyKeymap } from "@codemirror/commands";
import { nextDiagnostic } from "@codemirror/lint";
import { searchKeymap } from "@codemirror/search";
import { EditorState } from "@codemirror/state";
import { EditorView, keymap } from "@codemirror/view";
import { useEffect, useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { type Api, api, unwrapResponse } from "../api/client";
import { useLatest, useQuery } from "../api/hooks";
import { Button } from "../ui/controls";
import { Notice } from "../ui/layout";
import { createCompletionExtension } from "./completion";
import { outlineTags, type StepHighlight, stepHighlightLayer } from "./decorations";
import { DiagnosticList } from "./diagnostics";
import type { Draft } from "./draft";
import { applyFix, createLintExtension, type LintSource } from "./lint";
import { addStep, continueStep, insertNextLine } from "./steps";
import { SyntaxHelp } from "./syntax-help";
import { syntaxHighlight } from "./syntax-highlight";

interface EditorProps {
  draft: Draft;
  companionDrafts: string[];
  isReadOnly: boolean;
  stepHighlight: StepHighlight;
  onChecked: (checkResult: Api["CheckResponse"]) => void;
}

/** Inserts `trigger` at the cursor and opens its completion list. */
function insertCompletionTrigger(view: EditorView, trigger: "/" | "@"): void {
  const { from } = view.state.selection.main;
  const separator = /\S/.test(view.state.sliceDoc(from - 1, from)) ? " " : "";
  view.dispatch(view.state.replaceSelection(separator + trigger));
  startCompletion(view);
}

function addBranch(view: EditorView): void {
  addStep(view);
  view.dispatch(view.state.replaceSelection("If "));
}

export function Editor({ draft, companionDrafts, isReadOnly, stepHighlight, onChecked }: EditorProps) {
  const { name } = draft.stored;
  const containerRef = useRef<HTMLDivElement>(null);
  const [view, setView] = useState<EditorView | undefined>(undefined);
  const [lastCheck, setLastCheck] = useState<{ text: string; checkResult: Api["CheckResponse"] } | undefined>(
    undefined,
  );
  const [checkError, setCheckError] = useState("");
  const palette = useLatest(useQuery(() => unwrapResponse(api.GET("/v1/palette"))).data);

  const checkSource = (source: string, line?: number) =>
    unwrapResponse(
      api.POST("/v1/procedures/{name}/check", {
        params: { path: { name } },
        body: { source, line, with: companionDrafts },
      }),
    );
  const lintSource = useLatest<LintSource & { checkSource: typeof checkSource }>({
    name,
    checkSource,
    onFailed: setCheckError,
    onChecked(checkResult) {
      setLastCheck({ text: draft.text, checkResult });
      setCheckError("");
      onChecked(checkResult);
    },
  });
  const lintExtension = useMemo(() => createLintExtension(() => lintSource.current), [lintSource]);
  const quickFix = useLatest((view: EditorView, selectedDiagnostic?: Api["EditorDiagnostic"]) => {
    const line = view.state.doc.lineAt(view.state.selection.main.head);
    const isFixableOnLine = ({ procedure, fix, from }: Api["EditorDiagnostic"]) =>
      procedure === name && !!fix && from >= line.from && from <= line.to;
    const diagnostic = selectedDiagnostic ?? lastCheck?.checkResult.problems.find(isFixableOnLine);
    if (diagnostic?.fix && !isReadOnly && lastCheck?.text === draft.text) applyFix(view, diagnostic.fix);
    return true;
  });

  useLayoutEffect(() => {
    const keyBindings = [
      { key: "Enter", run: insertNextLine, shift: continueStep },
      { key: "Tab", run: acceptCompletion },
      { key: "F8", run: nextDiagnostic },
      { key: "Mod-.", run: (view: EditorView) => quickFix.current(view) },
    ];
    const extensions = [
      keymap.of([...keyBindings, ...closeBracketsKeymap, ...defaultKeymap, ...historyKeymap, ...searchKeymap]),
      history(),
      closeBrackets(),
      EditorState.languageData.of(() => [{ closeBrackets: { brackets: ['"', "`"] } }]),
      EditorState.readOnly.of(isReadOnly),
      EditorView.lineWrapping,
      // Prevents a growing diagnostic list from covering the cursor's line.
      EditorView.scrollMargins.of(() => ({ bottom: 70 })),
      EditorView.contentAttributes.of({ "aria-label": "Procedure", spellcheck: "false", tabindex: "0" }),
      EditorView.updateListener.of(({ docChanged, state }) => {
        if (docChanged) draft.setText(state.doc.toString());
      }),
      createCompletionExtension({
        getPalette: () => palette.current ?? [],
        fetchVariablesInScope: async (text, line) => (await lintSource.current.checkSource(text, line)).variables,
      }),
      syntaxHighlight,
      outlineTags.field,
      stepHighlightLayer.field,
      lintExtension,
    ];
    const editorView = new EditorView({
      doc: draft.text,
      selection: { anchor: draft.text.trimEnd().length },
      extensions,
      parent: containerRef.current ?? undefined,
    });
    setView(editorView);
    return () => editorView.destroy();
  }, [draft, isReadOnly, lintExtension, lintSource, quickFix, palette]);

  useLayoutEffect(() => {
    const editorText = view?.state.doc.toString();
    if (!view || editorText === undefined || editorText === draft.text) return;
    const anchor = Math.min(view.state.selection.main.head, draft.text.length);
    view.dispatch({ changes: { from: 0, to: editorText.length, insert: draft.text }, selection: { anchor } });
  });
  useEffect(() => void view?.plugin(lintExtension)?.requestLint(), [companionDrafts]);
  useEffect(() => {
    if (!view) return;
    const line =
      stepHighlight.active && view.state.doc.line(Math.min(stepHighlight.active.first_line, view.state.doc.lines));
    const scrollEffects =
      line && !view.hasFocus ? [EditorView.scrollIntoView(line.from, { y: "nearest", yMargin: 90 })] : [];
    view.dispatch({ effects: [stepHighlightLayer.effectType.of(stepHighlight), ...scrollEffects] });
  }, [view, stepHighlight]);

  const bindCommand = (command: (view: EditorView) => unknown) => () => {
    if (!view) return;
    view.focus();
    command(view);
  };
  const selectDiagnostic = ({ from, to }: Api["EditorDiagnostic"]) => {
    if (!view) return;
    view.focus();
    view.dispatch({
      selection: { anchor: Math.min(from, draft.text.length), head: Math.min(to, draft.text.length) },
      scrollIntoView: true,
    });
  };
  return (
    <section class="editor" aria-label="Editor">
      <div class="editor-toolbar">
        {isReadOnly ? (
          <small class="grow">You can read and try this, but not edit it.</small>
        ) : (
          <div class="row grow">
            <Button variant="ghost" icon="plus" onClick={bindCommand(addStep)}>
              Step
            </Button>
            <Button variant="ghost" icon="branch" onClick={bindCommand(addBranch)}>
              If
            </Button>
            <Button variant="ghost" icon="slash" onClick={bindCommand((view) => insertCompletionTrigger(view, "/"))}>
              Action
            </Button>
            <Button variant="ghost" icon="at" onClick={bindCommand((view) => insertCompletionTrigger(view, "@"))}>
              Variable
            </Button>
          </div>
        )}
        <SyntaxHelp />
      </div>
      <div class="editor-document" ref={containerRef} />
      <footer class="editor-diagnostics">
        {checkError ? (
          <Notice tone="error">Not checked. {checkError}</Notice>
        ) : (
          lastCheck && (
            <DiagnosticList
              name={name}
              diagnostics={lastCheck.checkResult.problems}
              onSelect={selectDiagnostic}
              onFix={isReadOnly ? undefined : (diagnostic) => view && quickFix.current(view, diagnostic)}
            />
          )
        )}
      </footer>
    </section>
  );
}
