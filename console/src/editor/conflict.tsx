// Resolves concurrent edits to a draft. The user who saves second chooses the resulting text.

import { applyPatch, diffArrays, structuredPatch } from "diff";
import type { Api } from "../api/client";
import { DiffView, toDiffLines } from "../publish/diff";
import { Button } from "../ui/controls";
import { Dialog } from "../ui/dialog";
import { type Draft, getNormalizedSource } from "./draft";

export function ConflictDialog({ draft, remote }: { draft: Draft; remote: Api["ProcedureSourceView"] }) {
  const remoteAuthor = remote.draft?.saved_by ?? "Someone";
  const localPatch = structuredPatch("", "", getNormalizedSource(draft.stored), draft.text, "", "", { context: 1 });
  const mergedText = applyPatch(getNormalizedSource(remote), localPatch);
  return (
    <Dialog isWide title={`${remoteAuthor} changed this while you were editing`}>
      <p class="muted">
        Your latest changes are not saved yet. Lines marked − are only in their text, and lines marked + only in yours.{" "}
        {mergedText === false
          ? "You both changed the same place, so one text has to be chosen."
          : "You changed different places, so both can be kept."}
      </p>
      <DiffView lines={toDiffLines(diffArrays(getNormalizedSource(remote).split("\n"), draft.text.split("\n")))} />
      <div class="buttons">
        <Button onClick={() => draft.rebaseOnto(remote)}>Use theirs</Button>
        <Button onClick={() => draft.rebaseOnto(remote, draft.text)}>Replace theirs with mine</Button>
        {mergedText !== false && (
          <Button variant="primary" onClick={() => draft.rebaseOnto(remote, mergedText)}>
            Keep both
          </Button>
        )}
      </div>
    </Dialog>
  );
}
