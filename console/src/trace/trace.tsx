// Renders a turn's events as a list. A rule check nests the reads and answers that occurred during it.

import "./trace.css";
import type { ComponentChildren } from "preact";
import type { Api } from "../api/client";
import { abbreviateVersion, formatCount, formatList, formatNumber, formatTitle, humanizeName } from "../ui/format";
import { Icon, type IconName } from "../ui/icon";
import { Badge, type Tone } from "../ui/layout";
import { isRecord, summarizeValue, ValueList, ValueView } from "../ui/values";
import { describeContent } from "./content";
import {
  ANSWER_METHOD_LABELS,
  describeEndReason,
  describeRepair,
  describeTiming,
  MODEL_CALL_LABELS,
  VERDICT_SOURCE_LABELS,
} from "./labels";
import { OUTCOME_SUFFIXES, type SkillTraceEvent, type StaffActionCall } from "./skill";
import { filterVariants, parseVariant, type Variant } from "./variants";

interface TraceLine {
  icon: IconName;
  tone?: Tone;
  text: ComponentChildren;
  details?: ComponentChildren;
}

const VERDICT_BADGES: Record<Api["RuleVerdict"], [string, Tone]> = {
  holds: ["Holds", "success"],
  fails: ["Does not hold", "error"],
  unknown: ["Cannot tell", "warning"],
};

export function describeStaffCommand(actor: string, command: Api["StaffCommand"]): string {
  const { kind, data } = parseVariant(command);
  if (kind === "settle") return `${actor} found that the change was ${data.made ? "made" : "not made"}`;
  const commandLabels: Partial<Record<typeof kind, string>> = {
    reply: "replied",
    echo: "replied from the WhatsApp Business app",
    claim: "took this conversation",
    release: "handed it back to Tramline",
    dismiss: "dealt with the undelivered messages",
    stop_runs: "stopped this version’s runs",
  };
  return `${actor} ${commandLabels[kind] ?? humanizeName(kind)}`;
}

export function describeStaffAction([{ by: actor, skill, tool, args }, { outcome, ...result }]: [
  StaffActionCall,
  Api["ActionResult"],
]): TraceLine {
  const text = (
    <>
      {actor} ran <b>{humanizeName(tool)}</b>
      {skill && ` through the skill ${humanizeName(skill)}`}
      {OUTCOME_SUFFIXES[outcome]}
    </>
  );
  return {
    icon: "play",
    tone: outcome === "done" ? "info" : "error",
    text,
    details: <ValueList values={{ ...args, ...result }} />,
  };
}

function describeActionCall(verb: "read" | "wrote", { action, payload, outcome }: Api["ActionCallTrace"]): TraceLine {
  const { kind, data } = parseVariant(outcome);
  const result = kind === "done" ? { result: data } : { why: data.why };
  let suffix = "";
  if (kind === "failed") suffix = data.error ? `, which failed with ${humanizeName(data.error)}` : ", which failed";
  if (kind === "unknown") suffix = ", with an unknown outcome";
  const successTone = verb === "read" ? "info" : "warning";
  return {
    icon: verb === "read" ? "search" : "pen",
    tone: kind === "done" ? successTone : "error",
    text: (
      <>
        {verb === "read" ? "Looked up" : "Ran"} <b>{humanizeName(action)}</b>
        {suffix}
      </>
    ),
    details: <ValueList values={{ ...payload, ...result }} />,
  };
}

function describeEvent(event: Variant<Api["TraceEvent"]>): TraceLine {
  const { kind, data } = event;
  switch (kind) {
    case "heard":
      return {
        icon: "chat",
        text: (
          <>
            Customer: <bdi class="pre-wrap">{describeContent(data)}</bdi>
          </>
        ),
      };
    case "staff":
      return { icon: "person", text: describeStaffCommand(data.by, data.did) };
    case "undelivered":
      return { icon: "warning", tone: "error", text: `A message was not delivered: ${data.why}` };
    case "started":
      return {
        icon: "play",
        tone: "success",
        text: (
          <>
            Started <b>{humanizeName(data.procedure)}</b> <small>version {abbreviateVersion(data.version)}</small>
          </>
        ),
      };
    case "replayed":
      return { icon: "restart", text: `Went back through ${humanizeName(data.procedure)}` };
    case "step":
      return {
        icon: "forward",
        text: (
          <span class="muted">
            Step {data.step} of {humanizeName(data.procedure)}
          </span>
        ),
      };
    case "arm":
      return {
        icon: "branch",
        text:
          data.arm == null ? (
            "No test held"
          ) : (
            <>
              Took <b>{data.label}</b>
            </>
          ),
      };
    case "answered":
      return {
        icon: "at",
        tone: "info",
        text: (
          <>
            <b>@{data.variable}</b> is <bdi>{summarizeValue(data.value)}</bdi>{" "}
            <small>{ANSWER_METHOD_LABELS[data.by]}</small>
          </>
        ),
        details: isRecord(data.value) && <ValueList values={data.value} />,
      };
    case "read":
    case "wrote":
      return describeActionCall(kind, data);
    case "froze":
      return {
        icon: "question",
        tone: "warning",
        text: `Asked before running ${formatList(data.actions.map(humanizeName))}`,
      };
    case "confirmed":
      return {
        icon: "check",
        tone: "success",
        text: (
          <>
            The customer said yes <small>{ANSWER_METHOD_LABELS[data.by]}</small>
          </>
        ),
      };
    case "declined":
      return { icon: "close", text: "The customer said no" };
    case "model": {
      const { sent: isSent, tokens_in, tokens_out, millis, trouble: error } = data.usage;
      const cost = isSent ? `${formatCount(tokens_in + tokens_out, "token")}, ${formatNumber(millis)} ms` : "not sent";
      const values = { answer: data.answer, ...(error ? { trouble: error } : {}), tokens_in, tokens_out };
      return {
        icon: "spark",
        tone: "model",
        text: (
          <>
            Asked the model {MODEL_CALL_LABELS[data.call]} <small>{cost}</small>
          </>
        ),
        details: <ValueList values={values} />,
      };
    }
    case "repair":
      return { icon: "info", text: describeRepair(data) };
    case "ended":
      return {
        icon: data.how === "completed" ? "done" : "stop",
        tone: data.how === "completed" ? "success" : "neutral",
        text: (
          <>
            {describeEndReason(data.how)} <small>{humanizeName(data.procedure)}</small>
          </>
        ),
      };
    case "handed_off":
      return {
        icon: "person",
        tone: "error",
        text: (
          <>
            Handed to a person: <bdi>{data.reason}</bdi>
          </>
        ),
      };
    case "timing":
      return { icon: "clock", text: describeTiming(data) };
    case "took_back":
      return { icon: "clock", text: "Tramline took the conversation back, as staff had gone quiet" };
    case "skill": {
      const skillEvent = parseVariant(data as SkillTraceEvent);
      if (skillEvent.kind === "deed") return describeStaffAction(skillEvent.data);
      const { watch, values, end } = skillEvent.data;
      return {
        icon: "ladder",
        text: (
          <>
            Skill <b>{humanizeName(watch.skill)}</b>: {humanizeName(end?.kind ?? "under way")}
          </>
        ),
        details: <ValueList values={values} />,
      };
    }
    case "audit": {
      const entry = parseVariant(data.entry);
      if (entry.kind === "return") return describeRuleCheck(undefined, entry.data, []);
      if (entry.kind === "call") return describeRuleCheck(entry.data, undefined, []);
      return {
        icon: "shield",
        tone: "error",
        text: (
          <>
            Turned away by <b>{humanizeName(entry.data.rule)}</b>
          </>
        ),
      };
    }
    default:
      return describeUnknownEvent(event);
  }
}

/** The fallback for an event without a specific description: shows its kind and all its data. */
const describeUnknownEvent = ({ kind, data }: { kind: string; data: unknown }): TraceLine => ({
  icon: "info",
  text: formatTitle(kind),
  details: data !== undefined && (isRecord(data) ? <ValueList values={data} /> : <ValueView value={data} />),
});

type RuleEntryData<K> = Extract<Variant<Api["RuleEntry"]>, { kind: K }>["data"];

/** A check that waits for the customer has its `call` in one turn and its `returnEntry` in a later one. */
function describeRuleCheck(
  call: RuleEntryData<"call"> | undefined,
  returnEntry: RuleEntryData<"return"> | undefined,
  childLines: TraceLine[],
): TraceLine {
  const [verdict, tone] = returnEntry
    ? VERDICT_BADGES[returnEntry.verdict]
    : (["Still being checked", "neutral"] as const);
  const renderSection = (title: string, values?: object) =>
    values &&
    Object.keys(values).length > 0 && (
      <>
        <h3>{title}</h3>
        <ValueList values={values} formatName={String} />
      </>
    );
  return {
    icon: "shield",
    tone,
    text: (
      <>
        Checked <b>{humanizeName(call?.frame ?? returnEntry?.frame ?? "")}</b> <Badge tone={tone}>{verdict}</Badge>{" "}
        {returnEntry && <small>{VERDICT_SOURCE_LABELS[returnEntry.source]}</small>}
      </>
    ),
    details: (
      <>
        {call?.wording && <p>{call.wording}</p>}
        {returnEntry?.why && <p class="muted">{returnEntry.why}</p>}
        {renderSection("About", call?.inputs)}
        {renderSection("Evidence", returnEntry?.evidence)}
        {childLines.length > 0 && <TraceLineList lines={childLines} />}
      </>
    ),
  };
}

function buildTraceLines(events: Api["TraceEvent"][]): TraceLine[] {
  const rootLines: TraceLine[] = [];
  const openChecks: { call: RuleEntryData<"call">; childLines: TraceLine[] }[] = [];
  const appendLine = (line: TraceLine) => (openChecks.at(-1)?.childLines ?? rootLines).push(line);
  const closeCheck = (returnEntry?: RuleEntryData<"return">) => {
    const check = openChecks.pop();
    appendLine(describeRuleCheck(check?.call, returnEntry, check?.childLines ?? []));
  };
  for (const event of events) {
    const entry = filterVariants([event], "audit").map((audit) => parseVariant(audit.entry))[0];
    if (entry?.kind === "call") openChecks.push({ call: entry.data, childLines: [] });
    else if (entry?.kind === "return") closeCheck(entry.data);
    else appendLine(describeEvent(parseVariant(event)));
  }
  while (openChecks.length) closeCheck();
  return rootLines;
}

export function TraceLineList({ lines }: { lines: TraceLine[] }) {
  return (
    <ol class="trace">
      {lines.map(({ icon, tone = "neutral", text, details }, index) => (
        <li key={index} class={tone}>
          <Icon name={icon} />
          {details ? (
            <details class="grow">
              <summary>{text}</summary>
              <div class="stack tight">{details}</div>
            </details>
          ) : (
            <p class="grow">{text}</p>
          )}
        </li>
      ))}
    </ol>
  );
}

export const Trace = ({ events }: { events: Api["TraceEvent"][] }) => <TraceLineList lines={buildTraceLines(events)} />;
