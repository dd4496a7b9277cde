// Types for skill and staff action trace events, which the OpenAPI document declares only as objects.

import type { Api } from "../api/client";
import { filterVariants } from "./variants";

export interface StaffActionCall {
  by: string;
  skill: string | null;
  tool: string;
  args: Record<string, unknown>;
}

export type SkillTraceEvent =
  | { deed: [StaffActionCall, Api["ActionResult"]] }
  | { run: { watch: { skill: string }; values: object; end: Api["SkillEnd"] | null } };

export const listStaffActions = (events: Api["TraceEvent"][]) =>
  filterVariants(filterVariants(events, "skill") as SkillTraceEvent[], "deed");

export const OUTCOME_SUFFIXES: Record<Api["ActionResult"]["outcome"], string> = {
  done: "",
  failed: ", which failed",
  unknown: ", with an unknown outcome",
  already_done: ", which had been done before",
  refused: ", which was refused",
};
