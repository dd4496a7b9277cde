// A procedure's published versions, with their active run counts and rollback.

import { type Api, api, unwrapResponse } from "../api/client";
import { useInterval, useQuery } from "../api/hooks";
import { useHasRight } from "../shell/session";
import { FormDialogButton } from "../ui/dialog";
import { abbreviateVersion, formatCount } from "../ui/format";
import { Badge, Card, EmptyState, QueryBoundary, RelativeTime } from "../ui/layout";
import { showToast } from "../ui/toast";
import { DiffView } from "./diff";

function VersionDiff({ name, version }: { name: string; version: string }) {
  const versionQuery = useQuery(() =>
    unwrapResponse(api.GET("/v1/procedures/{name}/versions/{version}", { params: { path: { name, version } } })),
  );
  return <QueryBoundary query={versionQuery}>{({ diff }) => <DiffView lines={diff} />}</QueryBoundary>;
}

export function VersionList({ name, onChanged }: { name: string; onChanged: () => Promise<void> }) {
  const canPublish = useHasRight("publish");
  const params = { path: { name } };
  const versionsQuery = useQuery(() => unwrapResponse(api.GET("/v1/procedures/{name}/versions", { params })));
  useInterval(10_000, versionsQuery.reload);
  const notifyAndReload = async (message: string) => {
    showToast(message);
    await Promise.all([versionsQuery.reload(), onChanged()]);
  };

  const renderRow = ({ version, at, by: publisher, is_live: isLive, runs }: Api["PublishedVersion"]) => {
    const shortVersion = abbreviateVersion(version);
    const rollBack = () =>
      unwrapResponse(api.POST("/v1/procedures/{name}/rollback", { params, body: { version } })).then(() =>
        notifyAndReload(`Version ${shortVersion} is live again.`),
      );
    const stopRuns = async () => {
      const { conversations } = await unwrapResponse(
        api.POST("/v1/procedures/{name}/versions/{version}/stop-runs", { params: { path: { name, version } } }),
      );
      await notifyAndReload(`Stopping it in ${formatCount(conversations, "conversation")}.`);
    };
    return (
      <li key={version} class="list-item wrap">
        <div class="grow">
          <span class="row">
            <strong>Version {shortVersion}</strong>
            {isLive && <Badge tone="success">Live</Badge>}
          </span>
          <small>
            {publisher ? `Published by ${publisher}` : "From the workspace’s files"}, <RelativeTime at={at} />
          </small>
        </div>
        <span class={runs ? "" : "muted"}>{runs ? `${formatCount(runs, "customer")} in it now` : "Nobody in it"}</span>
        {canPublish && runs > 0 && (
          <FormDialogButton
            buttonText="Stop them"
            buttonVariant="ghost"
            title={`Stop everyone on version ${shortVersion}?`}
            variant="danger"
            submitLabel="Stop them"
            onSubmit={stopRuns}
          >
            <p>
              {formatCount(runs, "customer is", "customers are")} part-way through it. They are told that it has
              stopped, and can start again.
            </p>
          </FormDialogButton>
        )}
        {canPublish && !isLive && (
          <FormDialogButton
            isWide
            buttonText="Roll back"
            buttonLabel={`Roll back to version ${shortVersion}`}
            icon="restart"
            title={`Roll back to version ${shortVersion}?`}
            submitLabel="Roll back"
            onSubmit={rollBack}
          >
            <p class="muted">New conversations get this version. This is what changes from the published text:</p>
            <VersionDiff name={name} version={version} />
          </FormDialogButton>
        )}
      </li>
    );
  };
  const unpublishProcedure = () =>
    unwrapResponse(api.POST("/v1/procedures/{name}/unpublish", { params })).then(() =>
      notifyAndReload("It is no longer offered."),
    );
  const unpublishButton = canPublish && versionsQuery.data?.some((version) => version.is_live) && (
    <FormDialogButton
      buttonText="Unpublish"
      title="Unpublish this procedure?"
      variant="danger"
      submitLabel="Unpublish"
      onSubmit={unpublishProcedure}
    >
      <p>
        Customers can no longer start it. Those who are part-way through go on, and so do procedures that use it. You
        can publish it again at any time.
      </p>
    </FormDialogButton>
  );
  return (
    <Card title="Versions" subtitle="A customer finishes on the version that they started." actions={unpublishButton}>
      <QueryBoundary query={versionsQuery}>
        {(versions) =>
          versions.length ? (
            <ul class="list">{versions.map(renderRow)}</ul>
          ) : (
            <EmptyState icon="clock" title="Never published">
              Each version that you publish is kept here, so that you can go back to it.
            </EmptyState>
          )
        }
      </QueryBoundary>
    </Card>
  );
}
