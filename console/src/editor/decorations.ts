// Editor decorations: each test's kind, model call costs, and the trial's active and visited steps.

import { type EditorState, type Range, StateEffect, StateField } from "@codemirror/state";
import { Decoration, type DecorationSet, EditorView, WidgetType } from "@codemirror/view";
import type { Api } from "../api/client";
import type { Tone } from "../ui/layout";

export interface Tag {
  text: string;
  tone: Tone;
  description: string;
}

export const TEST_TAGS: Record<Api["ConditionKind"], Tag> = {
  rule: { text: "Rule", tone: "success", description: "Decided exactly, the same way every time, with no model." },
  code: { text: "Code", tone: "info", description: "Worked out by the code between the backticks, with no model." },
  judged: {
    text: "Judged",
    tone: "model",
    description: "A model reads the sentence and decides. If it cannot tell, the customer is asked for more.",
  },
};

export const COST_TAGS = {
  reply: {
    text: "Model if unclear",
    tone: "neutral",
    description: "Taps and clear answers are free. A reply in other words costs a model call.",
  },
  once: {
    text: "Model, once",
    tone: "neutral",
    description: "A model puts this in your voice the first time. The wording is then kept.",
  },
  always: {
    text: "Model call",
    tone: "model",
    description: "A model is asked whenever this step reaches a judged test.",
  },
} satisfies Record<string, Tag>;

function getCostTag(calls: Api["ModelCallKind"][]): Tag | undefined {
  if (calls.includes("judge")) return COST_TAGS.always;
  if (calls.some((call) => call !== "say")) return COST_TAGS.reply;
  return calls.length ? COST_TAGS.once : undefined;
}

/** The line that causes the model call, so that the cost is not attributed to a rule on the step's first line. */
function findCostLine(
  { number, first_line, model_calls }: Api["OutlineStep"],
  outline?: Api["ProcedureOutline"],
): number {
  const judgedTest = outline?.tests.find((test) => test.step === number && test.kind === "judged");
  const operations = outline?.nodes.filter((node) => node.step === number).flatMap((node) => node.operations);
  const kinds = model_calls.every((call) => call === "say") ? ["say", "ask", "call"] : ["ask", "write", "call"];
  return (judgedTest ?? operations?.find(({ kind }) => kinds.includes(kind)))?.line ?? first_line;
}

class TagWidget extends WidgetType {
  constructor(
    readonly tag: Tag,
    readonly className: string,
  ) {
    super();
  }

  eq(other: TagWidget): boolean {
    return other.tag === this.tag;
  }

  /** CSS renders the label, so that it is not part of the document's text content. */
  toDOM(): HTMLElement {
    const element = document.createElement("span");
    element.className = `doc-tag ${this.className} ${this.tag.tone}`;
    element.title = this.tag.description;
    element.dataset.tag = this.tag.text;
    return element;
  }
}

/** Defines decorations that are replaced by a state effect and mapped through document changes in between. */
function defineDecorationLayer<T>(buildDecorations: (value: T, state: EditorState) => Range<Decoration>[]) {
  const effectType = StateEffect.define<T>();
  const field = StateField.define<DecorationSet>({
    create: () => Decoration.none,
    update(decorations, transaction) {
      const effect = transaction.effects.findLast((effect) => effect.is(effectType));
      return effect
        ? Decoration.set(buildDecorations(effect.value, transaction.state), true)
        : decorations.map(transaction.changes);
    },
    provide: (field) => EditorView.decorations.from(field),
  });
  return { effectType, field };
}

export const outlineTags = defineDecorationLayer<Api["ProcedureOutline"] | undefined>((outline, { doc }) => {
  const createTagRanges = (line: number, tag: Tag | undefined, className: string, side: number) =>
    tag && line >= 1 && line <= doc.lines
      ? [Decoration.widget({ widget: new TagWidget(tag, className), side }).range(doc.line(line).to)]
      : [];
  return [
    ...(outline?.tests ?? []).flatMap((test) => createTagRanges(test.line, TEST_TAGS[test.kind], "doc-kind", 1)),
    ...(outline?.steps ?? []).flatMap((step) =>
      step.model_calls.length
        ? createTagRanges(findCostLine(step, outline), getCostTag(step.model_calls), "doc-cost", 2)
        : [],
    ),
  ];
});

export interface StepHighlight {
  active?: Api["OutlineStep"];
  visited: Api["OutlineStep"][];
}

export const stepHighlightLayer = defineDecorationLayer<StepHighlight>(({ active, visited }, { doc }) => {
  const decorateStepLines = (step: Api["OutlineStep"], className: string) => {
    const ranges: Range<Decoration>[] = [];
    for (let line = Math.max(1, step.first_line); line <= Math.min(step.last_line, doc.lines); line++) {
      ranges.push(Decoration.line({ class: className }).range(doc.line(line).from));
    }
    return ranges;
  };
  return [
    ...visited.flatMap((step) => decorateStepLines(step, "doc-visited")),
    ...(active ? decorateStepLines(active, "doc-active") : []),
  ];
});
