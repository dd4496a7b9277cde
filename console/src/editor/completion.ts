// Completion sources for `/` commands and `@` variables.

import { autocompletion, type Completion, type CompletionSource, snippetCompletion } from "@codemirror/autocomplete";
import type { Extension } from "@codemirror/state";
import type { Api } from "../api/client";
import { humanizeName } from "../ui/format";

export interface CompletionData {
  getPalette: () => Api["PaletteEntry"][];
  /** `line` is 1-based. */
  fetchVariablesInScope: (text: string, line: number) => Promise<Api["VariableInScope"][]>;
}

const SECTIONS: Record<string, { name: string; rank: number }> = {
  ask: { name: "Ask the customer", rank: 0 },
  read: { name: "Look something up", rank: 1 },
  write: { name: "Change something", rank: 2 },
  call: { name: "Use another procedure", rank: 3 },
  require: { name: "Require a rule", rank: 4 },
  skill: { name: "Run a skill", rank: 5 },
  command: { name: "More", rank: 6 },
};

const describeType = (type: string): string => (type.endsWith("?") ? `${type.slice(0, -1)}, may be missing` : type);

function describePaletteEntry({ kind, detail, inputs, returns }: Api["PaletteEntry"]): string {
  if (kind === "command") return detail;
  const inputLabels = inputs.map(({ name, type }) =>
    type && type !== name ? `${humanizeName(name)} (${type})` : humanizeName(name),
  );
  const parts = [inputLabels.length > 0 && `Needs ${inputLabels.join(", ")}`, returns && `Gives ${returns}`];
  return parts.filter(Boolean).join(" · ") || detail;
}

const createCommandSource =
  ({ getPalette }: CompletionData): CompletionSource =>
  (context) => {
    const match = context.matchBefore(/(?<=^|\s)\/[\w/]*( [\w/]*)?/);
    if (!match) return null;
    const words = match.text.slice(1).toLowerCase().split(" ");
    // A fully typed command is not offered, so that Enter inserts a newline.
    const isMatch = ({ label, snippet }: Api["PaletteEntry"]) => {
      const [verb = "", operand = ""] = label.slice(1).split(/ (.*)/);
      const [firstWord = "", secondWord] = words;
      if (snippet === match.text) return false;
      if (secondWord !== undefined) return verb === firstWord && !!operand && operand.includes(secondWord);
      return verb.startsWith(firstWord) || (firstWord.length > 1 && operand.includes(firstWord) && !isVerb(firstWord));
    };
    const isVerb = (word: string) => getPalette().some(({ label }) => label.split(" ")[0] === `/${word}`);
    const options = getPalette()
      .filter(isMatch)
      .map((entry) =>
        snippetCompletion(`${entry.snippet}\${}`, {
          label: entry.label,
          detail: describePaletteEntry(entry),
          section: SECTIONS[entry.label.startsWith("/ask") ? "ask" : entry.kind] ?? SECTIONS.command,
        }),
      );
    return { from: match.from, options, filter: false };
  };

const createVariableSource =
  ({ fetchVariablesInScope }: CompletionData): CompletionSource =>
  async (context) => {
    const match = context.matchBefore(/(?<![\w\\])@[^\s"”,:;!?()@]*/);
    if (!match) return null;
    const line = context.state.doc.lineAt(match.from);
    const linePrefix = line.text.slice(0, match.from - line.from);
    if (/(->|\/ask [a-z/ ]*|for each) *$/i.test(linePrefix) && !/ from +$/i.test(linePrefix)) return null;
    const variables = await fetchVariablesInScope(context.state.doc.toString(), line.number).catch(() => []);
    const candidates = variables.flatMap(({ name, type, fields }): Completion[] => {
      const section = { name: `@${name}`, rank: ["customer", "today", "now"].includes(name) ? 1 : 0 };
      return [{ path: "", type }, ...fields].map(({ path, type }) => ({
        label: `@${name}${path}`,
        detail: describeType(type),
        section,
        boost: -path.split(/[.[]/).length,
      }));
    });
    const filterCandidates = (text: string) => {
      // A fully typed name, or one followed by a full stop, has no options, so that Enter inserts a newline.
      const depth = text.split(/[.[]/).length;
      const options = candidates.filter(({ label }) => label.split(/[.[]/).length <= depth + 1);
      return candidates.some(({ label }) => label === text) ? [] : options;
    };
    const buildResult = (from: number, text: string): ReturnType<CompletionSource> & object => ({
      from,
      options: filterCandidates(text),
      update: (_, from, to, { state }) => {
        const currentText = state.sliceDoc(from, to);
        return /^@[^\s"”,:;!?()@]*$/.test(currentText) ? (buildResult(from, currentText) as never) : null;
      },
    });
    return buildResult(match.from, match.text);
  };

export const createCompletionExtension = (completionData: CompletionData): Extension =>
  autocompletion({
    override: [createCommandSource(completionData), createVariableSource(completionData)],
    icons: false,
    activateOnTypingDelay: 20,
    maxRenderedOptions: 200,
  });
