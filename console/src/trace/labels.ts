// Display labels for the enum values in trace events.

import type { Api } from "../api/client";
import { formatDateTime, formatTitle, humanizeName } from "../ui/format";
import { parseVariant } from "./variants";

export const describeEndReason = (endReason: Api["RunEndReason"]): string =>
  END_REASON_LABELS[endReason] ?? formatTitle(endReason);

export const describeRepair = (repair: Api["RepairKind"]): string => REPAIR_LABELS[repair] ?? formatTitle(repair);

const END_REASON_LABELS: Partial<Record<Api["RunEndReason"], string>> = {
  completed: "Completed",
  declined: "Ended: the customer said no",
  stopped: "Stopped by the customer",
  turned_away: "Ended: the customer was turned away",
  already_done: "Ended: it had been done before",
  handed_off: "Ended with a hand-off",
  abandoned: "Abandoned",
  withdrawn: "Stopped, as its version was withdrawn",
  cancelled: "Cancelled, or replaced by its key",
  opted_out: "Ended: the customer has opted out",
  failed: "Ended: it broke down, and staff were told",
};

export function describeTiming(timing: Api["SchedulerEvent"]): string {
  const { kind, data } = parseVariant(timing);
  switch (kind) {
    case "waits":
      return `Waits${data.event ? ` for ${data.event}` : ""} until ${formatDateTime(data.until)}`;
    case "received":
      return `Received ${data.event}`;
    case "requested":
      return `Another system asked for ${humanizeName(data.procedure)}`;
    case "reminded":
      return "Reminded the customer";
    case "timed_out":
      return `Gave up waiting for @${data.variable}`;
    case "scheduled":
      return `Scheduled ${humanizeName(data.procedure)} for ${formatDateTime(data.at)}`;
    case "unscheduled":
      return `Unscheduled “${data.key}”`;
    case "opted_out":
      return "The customer opted out";
    case "opted_in":
      return "The customer opted in again";
    case "withheld":
      return `Not sent, after the opt-out: ${data.text}`;
  }
}

export const ANSWER_METHOD_LABELS: Record<Api["AnswerMethod"], string> = {
  tap: "by a tap",
  code: "read by code",
  model: "read by a model",
  volunteered: "said before it was asked",
  kept: "kept from before",
};

export const MODEL_CALL_LABELS: Record<Api["ModelCallKind"], string> = {
  dispatch: "what the message is",
  judge: "which test holds",
  intake: "what value the reply gives",
  say: "how to word a line",
};

export const VERDICT_SOURCE_LABELS: Record<Api["VerdictSource"], string> = {
  checked: "",
  reused: "from earlier in this run",
  established: "remembered from before",
  interrupted: "cut short",
};

const REPAIR_LABELS: Partial<Record<Api["RepairKind"], string>> = {
  menu: "Showed the menu",
  unmatched: "No procedure matched the request",
  which_request: "Asked which request was meant",
  resumed: "Went back to an earlier request",
  changed: "Changed an earlier answer",
  which_change: "Asked what to change",
  too_late_to_change: "It was too late to change that",
  nothing_to_change: "There was nothing to change",
  which_cancel: "Asked what to cancel",
  really_stop: "Asked whether to stop",
  repeated: "Repeated the question",
  waited: "Waited, as asked",
  helped: "Explained the options",
  refused: "The customer would not answer",
  small_talk: "Answered small talk",
  out_of_scope: "The request was out of scope",
  not_understood: "Did not understand",
  unreadable: "Could not read that kind of message",
  out_of_bounds: "The answer was out of bounds",
  old_option: "Ignored a tap on an older message",
  uncounted_yes: "Asked again for a clear yes",
  overtaken: "Asked again, as more was said after the yes",
  expired: "The confirmation had expired",
  reads_changed: "The facts had changed since the question",
};
