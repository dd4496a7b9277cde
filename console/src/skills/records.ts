// Collects the records that can be selected as inputs of an action or a skill.

import type { Api } from "../api/client";
import { listStaffActions } from "../trace/skill";
import { filterVariants } from "../trace/variants";
import { getItemType, type RecordsByType } from "./inputs";

/** The records that the conversation's actions returned, by type. An action's latest result supersedes earlier ones. */
export function collectRecords(turns: Api["TurnTrace"][], tools: Api["CatalogTool"][]): RecordsByType {
  const latestResults = new Map<string, unknown>();
  for (const event of turns.flatMap((turn) => turn.events)) {
    for (const { action, outcome } of filterVariants([event], "read"))
      for (const result of filterVariants([outcome], "done")) latestResults.set(action, result);
    for (const [{ tool }, actionResult] of listStaffActions([event]))
      if (actionResult.outcome === "done") latestResults.set(tool, actionResult.result);
  }
  const records = new Map<string, unknown[]>();
  for (const { name, returns } of tools) {
    const result = latestResults.get(name);
    if (!returns || result == null) continue;
    const type = getItemType(returns);
    records.set(type, [...(records.get(type) ?? []), ...[result].flat()]);
  }
  return records;
}
