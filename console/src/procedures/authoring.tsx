// The authoring page for one procedure: editor, trial, phrasings, publish preview and versions.

import "./authoring.css";
import { useMemo, useState } from "preact/hooks";
import { type Api, api, unwrapResponse } from "../api/client";
import { useQuery } from "../api/hooks";
import { ConflictDialog } from "../editor/conflict";
import { type Draft, useDraft } from "../editor/draft";
import { Editor } from "../editor/editor";
import { PublishPreviewPage } from "../publish/preview";
import { VersionList } from "../publish/versions";
import { buildHref, navigate } from "../shell/route";
import { useCurrentUser, useHasRight } from "../shell/session";
import { TrialChat } from "../trial/chat";
import { TrialInspector } from "../trial/inspector";
import { getProgress } from "../trial/progress";
import { useTrial } from "../trial/trial";
import { SegmentedControl, Tabs } from "../ui/controls";
import { FormDialogButton } from "../ui/dialog";
import { formatTitle } from "../ui/format";
import { Icon } from "../ui/icon";
import { BackLink, Notice, QueryBoundary, useTitle } from "../ui/layout";
import { showToast } from "../ui/toast";
import { PhrasingList } from "./phrasings";
import { ProcedureStatusBadges, useProcedures } from "./summary";

const TABS = { write: "Write", wording: "Wording", versions: "Versions" };
const PANES = { document: "Document", chat: "Try it", inspector: "Inside" };

export function AuthoringPage({ name, tab = "write" }: { name: string; tab?: string }) {
  const procedureQuery = useQuery(() =>
    unwrapResponse(api.GET("/v1/procedures/{name}", { params: { path: { name } } })),
  );
  if (procedureQuery.data) return <AuthoringView stored={procedureQuery.data} tab={tab} />;
  return (
    <div class="page">
      <QueryBoundary query={procedureQuery}>{() => null}</QueryBoundary>
    </div>
  );
}

function describeSaveStatus(draft: Draft): string {
  if (draft.saveError || draft.conflictingRemote) return "Not saved";
  return draft.isSaved ? "Saved" : "Saving…";
}

function AuthoringView({ stored, tab }: { stored: Api["ProcedureSourceView"]; tab: string }) {
  const { name } = stored;
  const canEdit = useHasRight("edit");
  const draft = useDraft(stored, useCurrentUser().name);
  const proceduresQuery = useProcedures();
  const [companionDrafts, setCompanionDrafts] = useState<string[]>([]);
  const [compiled, setCompiled] = useState<{ outline?: Api["ProcedureOutline"]; hasErrors: boolean }>({
    hasErrors: false,
  });
  const [pane, setPane] = useState<keyof typeof PANES>("document");
  const { outline, hasErrors } = compiled;
  const trial = useTrial(draft, companionDrafts, outline);
  const progress = useMemo(
    () => getProgress(name, trial.view?.turns ?? [], trial.outline),
    [name, trial.view, trial.outline],
  );
  const stepHighlight = useMemo(() => {
    const steps = outline?.steps ?? [];
    return {
      active: steps.find((step) => step.number === progress.step),
      visited: steps.filter((step) => progress.steps.has(step.number)),
    };
  }, [outline, progress]);

  const summary = proceduresQuery.data?.find((procedure) => procedure.name === name);
  const title = /^#+ +(.+)/m.exec(draft.text)?.[1] ?? formatTitle(name);
  useTitle(title);
  const handlePublished = async () => {
    setCompanionDrafts([]);
    await Promise.all([draft.refresh(), proceduresQuery.reload()]);
  };
  const otherDrafts = (proceduresQuery.data ?? []).filter((procedure) => procedure.draft && procedure.name !== name);

  return (
    <div class="authoring">
      <header class="authoring-header">
        <div class="row authoring-title">
          <BackLink href={buildHref("procedures")} label="All procedures" />
          <h1 class="truncate">{title}</h1>
          {summary && <ProcedureStatusBadges live={summary.live} draft={draft.stored.draft} />}
        </div>
        <Tabs
          label="Procedure"
          tabs={Object.entries(TABS).map(([tabName, title]) => ({
            title,
            href: buildHref("procedures", name, tabName),
            isCurrent: tabName === tab,
          }))}
        />
        <div class="row authoring-actions">
          {canEdit && <small role="status">{describeSaveStatus(draft)}</small>}
          {canEdit && draft.stored.draft && <DiscardDraftButton draft={draft} />}
          {tab !== "publish" && (
            <a class="button primary" href={buildHref("procedures", name, "publish")}>
              <Icon name="upload" />
              Review<span class="wide-only"> and publish</span>
            </a>
          )}
        </div>
      </header>
      {draft.saveError && (
        <Notice tone="error">
          Your latest changes are not saved. {draft.saveError} They are kept in this tab, and saving is tried again by
          itself.
        </Notice>
      )}
      {draft.conflictingRemote && <ConflictDialog draft={draft} remote={draft.conflictingRemote} />}
      {/* Stays mounted while another tab is active, to preserve the undo history and the trial. */}
      <div class="authoring-panes" data-pane={pane} hidden={tab !== "write"}>
        <div class="pane-selector">
          <SegmentedControl label="Show" options={PANES} value={pane} onChange={setPane} />
        </div>
        <Editor
          draft={draft}
          companionDrafts={companionDrafts}
          isReadOnly={!canEdit}
          stepHighlight={stepHighlight}
          onChecked={(checkResult) =>
            setCompiled((previous) => ({
              outline: checkResult.outline ?? previous.outline,
              hasErrors: !checkResult.outline,
            }))
          }
        />
        <TrialChat
          trial={trial}
          hasErrors={hasErrors}
          isStale={!!trial.outline && trial.outline.version !== outline?.version}
        />
        <TrialInspector
          outline={trial.outline ?? outline}
          visitedPath={trial.view && progress}
          turns={trial.view?.turns ?? []}
        />
      </div>
      {tab !== "write" && (
        <div class="authoring-tab-content">
          <div class="page">
            {tab === "publish" ? (
              <PublishPreviewPage
                draft={draft}
                otherDrafts={otherDrafts}
                companionDrafts={companionDrafts}
                onCompanionDraftsChange={setCompanionDrafts}
                onPublished={handlePublished}
              />
            ) : tab === "wording" ? (
              <PhrasingList name={name} />
            ) : (
              <VersionList name={name} onChanged={handlePublished} />
            )}
          </div>
        </div>
      )}
    </div>
  );
}

function DiscardDraftButton({ draft }: { draft: Draft }) {
  const isNew = draft.stored.published == null;
  const discardDraft = async () => {
    await draft.discard();
    showToast(isNew ? "The procedure is deleted." : "The draft is discarded.");
    if (isNew) navigate(buildHref("procedures"));
    else await draft.refresh();
  };
  return (
    <FormDialogButton
      buttonText={isNew ? "Delete" : "Discard"}
      buttonVariant="ghost"
      title={isNew ? "Delete this procedure?" : "Discard the draft?"}
      variant="danger"
      submitLabel={isNew ? "Delete" : "Discard the draft"}
      onSubmit={discardDraft}
    >
      <p>
        {isNew
          ? "It was never published, so nothing of it is kept."
          : "The text goes back to what was last published, for everyone who edits it."}
      </p>
    </FormDialogButton>
  );
}
