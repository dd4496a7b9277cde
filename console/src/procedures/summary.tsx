// Procedure summaries: the query, the display title and the status badges.

import { type Api, api, unwrapResponse } from "../api/client";
import { useQuery } from "../api/hooks";
import { formatTitle } from "../ui/format";
import { Badge } from "../ui/layout";

export type ProcedureSummary = Api["ProcedureSummary"];

export const getProcedureTitle = ({ name, title }: Pick<ProcedureSummary, "name" | "title">): string =>
  title ?? formatTitle(name);

export const useProcedures = () => useQuery(() => unwrapResponse(api.GET("/v1/procedures")));

export function ProcedureStatusBadges({ live, draft }: Pick<ProcedureSummary, "live" | "draft">) {
  return (
    <>
      {live ? <Badge tone="success">Live</Badge> : <Badge>Not live</Badge>}
      {draft && (
        <Badge tone="warning" icon="pen">
          Draft
        </Badge>
      )}
    </>
  );
}
