// The publish preview: the diff, the test results and the replay results.

import { useState } from "preact/hooks";
import { type Api, api, unwrapResponse } from "../api/client";
import { useQuery } from "../api/hooks";
import { DiagnosticList } from "../editor/diagnostics";
import type { Draft } from "../editor/draft";
import { getProcedureTitle } from "../procedures/summary";
import { buildHref, navigate } from "../shell/route";
import { useHasRight } from "../shell/session";
import { Checkbox } from "../ui/controls";
import { FormDialogButton } from "../ui/dialog";
import { formatCount, formatList, humanizeName } from "../ui/format";
import { Badge, Card, Notice, QueryBoundary } from "../ui/layout";
import { showToast } from "../ui/toast";
import { DiffView } from "./diff";
import { ReplayCard } from "./replay";
import { getFailingCases, TestsCard } from "./tests";

interface PublishPreviewPageProps {
  draft: Draft;
  otherDrafts: Api["ProcedureSummary"][];
  /** The other drafts that are checked, tried and published with this one. */
  companionDrafts: string[];
  onCompanionDraftsChange: (names: string[]) => void;
  onPublished: () => Promise<void>;
}

type NamedPreview = Api["PublishPreview"] & { name: string };

const hasChanges = ({ diff }: Api["PublishPreview"]): boolean => diff.some((line) => line.kind !== "same");

export function PublishPreviewPage({
  draft,
  otherDrafts,
  companionDrafts,
  onCompanionDraftsChange,
  onPublished,
}: PublishPreviewPageProps) {
  const { name, revision } = draft.stored;
  const previewsQuery = useQuery(async () => {
    await draft.save();
    if (!draft.isSaved) throw new Error("Your latest changes are not saved, so they cannot be reviewed yet.");
    const names = [name, ...companionDrafts];
    const fetchPreview = async (name: string) => ({
      name,
      ...(await unwrapResponse(
        api.POST("/v1/procedures/{name}/preview", {
          params: { path: { name } },
          body: { with: names.filter((otherName) => otherName !== name) },
        }),
      )),
    });
    return Promise.all(names.map(fetchPreview));
  }, `${revision} ${companionDrafts}`);
  const toggleCompanionDraft = (otherName: string) =>
    onCompanionDraftsChange(
      companionDrafts.includes(otherName)
        ? companionDrafts.filter((companionName) => companionName !== otherName)
        : [...companionDrafts, otherName],
    );
  return (
    <>
      <QueryBoundary query={previewsQuery}>
        {([mainPreview, ...companionPreviews]) =>
          mainPreview && (
            <PreviewResults mainPreview={mainPreview} companionPreviews={companionPreviews} onPublished={onPublished} />
          )
        }
      </QueryBoundary>
      {otherDrafts.length > 0 && (
        <Card
          title="Other drafts"
          subtitle="If this one needs a change in another procedure, check, try and publish them together."
        >
          <div>
            {otherDrafts.map((otherDraft) => (
              <Checkbox
                key={otherDraft.name}
                label={getProcedureTitle(otherDraft)}
                hint={`Edited by ${otherDraft.draft?.saved_by}`}
                checked={companionDrafts.includes(otherDraft.name)}
                onChange={() => toggleCompanionDraft(otherDraft.name)}
              />
            ))}
          </div>
        </Card>
      )}
    </>
  );
}

function PreviewResults({
  mainPreview,
  companionPreviews,
  onPublished,
}: {
  mainPreview: NamedPreview;
  companionPreviews: NamedPreview[];
  onPublished: () => Promise<void>;
}) {
  const { name, revision, live, callers, problems: diagnostics } = mainPreview;
  const canPublish = useHasRight("publish");
  const [testResults, setTestResults] = useState<Api["TestResults"] | undefined>(undefined);
  const previews = [mainPreview, ...companionPreviews];
  const outdatedNames = previews.filter((preview) => preview.is_behind).map((preview) => humanizeName(preview.name));
  const isCurrent = !!live && !previews.some(hasChanges) && live === mainPreview.version;
  const isValid = diagnostics.length === 0;
  const failedCount = testResults && getFailingCases(testResults).length;
  const companionDrafts = companionPreviews.map((preview) => preview.name);

  const publishDrafts = async () => {
    const body = {
      revision,
      with: Object.fromEntries(companionPreviews.map((preview) => [preview.name, preview.revision])),
      replace: outdatedNames.length > 0,
    };
    await unwrapResponse(api.POST("/v1/procedures/{name}/publish", { params: { path: { name } }, body }));
    showToast("Published. New conversations get this version.");
    navigate(buildHref("procedures", name, "versions"));
    await onPublished();
  };
  const publishButton = canPublish && (
    <FormDialogButton
      buttonText="Publish"
      buttonVariant="primary"
      icon="upload"
      disabled={isCurrent || !isValid}
      title="Publish now?"
      variant={failedCount || outdatedNames.length ? "danger" : "primary"}
      submitLabel={failedCount || outdatedNames.length ? "Publish anyway" : "Publish"}
      onSubmit={publishDrafts}
    >
      <p>
        Customers who start from now on get this version. Those who are part-way through finish on the one that they
        started.
      </p>
      {callers.length > 0 && <p>It also takes effect in {formatList(callers.map(humanizeName))}.</p>}
      {failedCount === undefined && <Notice tone="warning">The tests have not finished.</Notice>}
      {!!failedCount && <Notice tone="warning">{formatCount(failedCount, "test does", "tests do")} not pass.</Notice>}
      {outdatedNames.length > 0 && (
        <Notice tone="warning">This replaces what was published after the draft began.</Notice>
      )}
    </FormDialogButton>
  );
  let subtitle = "The draft is saved. Ask someone who may publish to review it.";
  if (isCurrent) subtitle = "Customers already get exactly this text.";
  else if (!isValid) subtitle = "It cannot be published until its errors are mended.";
  else if (canPublish) subtitle = "Nothing changes for customers until you publish.";
  const getDiffTitle = (procedureName: string) => {
    if (companionPreviews.length > 0) return `Changes to ${humanizeName(procedureName)}`;
    return live ? "Changes from the live version" : "What customers will get";
  };
  return (
    <>
      <Card title={isCurrent ? "Nothing to publish" : "Review and publish"} subtitle={subtitle} actions={publishButton}>
        {!isValid && <DiagnosticList name={name} diagnostics={diagnostics} />}
        {outdatedNames.length > 0 && (
          <Notice tone="warning">
            Someone published {formatList(outdatedNames)} after this draft began. Check that the changes below undo
            nothing of theirs.
          </Notice>
        )}
        {previews.map(
          (preview) =>
            hasChanges(preview) && (
              <section key={preview.name} class="stack tight" aria-label={`Changes to ${humanizeName(preview.name)}`}>
                <h3 class="row">
                  {getDiffTitle(preview.name)}
                  {preview.live && preview.live === preview.version && <Badge>Only notes and layout</Badge>}
                </h3>
                <DiffView lines={preview.diff} />
              </section>
            ),
        )}
        {!live && !hasChanges(mainPreview) && <Notice>It is not live. Publishing offers it to customers again.</Notice>}
      </Card>
      {isValid && <TestsCard name={name} companionDrafts={companionDrafts} onResults={setTestResults} />}
      {isValid && !isCurrent && <ReplayCard name={name} companionDrafts={companionDrafts} />}
    </>
  );
}
