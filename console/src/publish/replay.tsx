// Replays past conversations against the draft, and groups the differences by source location.

import { useState } from "preact/hooks";
import { type Api, api, unwrapResponse } from "../api/client";
import { useQuery } from "../api/hooks";
import { buildHref } from "../shell/route";
import { SegmentedControl } from "../ui/controls";
import { formatCount, formatNumber, humanizeName, toSentence } from "../ui/format";
import { Badge, Card, InlineCodeText, Notice, QueryBoundary } from "../ui/layout";

const SAMPLE_SIZES = { "200": "Latest 200", "2000": "Latest 2,000" };
const MAX_EXAMPLES = 5;

function DifferenceGroup({ differences, isOpen }: { differences: Api["DivergenceView"][]; isOpen: boolean }) {
  const { procedure, line } = differences[0] ?? {};
  const renderExample = ({ conversation, turn, recorded, draft }: Api["DivergenceView"]) =>
    recorded != null && (
      <dl key={conversation} class="values replay-difference">
        <div>
          <dt>Then</dt>
          <dd class="pre-wrap">
            <InlineCodeText text={recorded} />
          </dd>
        </div>
        <div>
          <dt>With this draft</dt>
          <dd class="pre-wrap">
            <InlineCodeText text={draft ?? ""} />
          </dd>
        </div>
        <div>
          <dt>Where</dt>
          <dd>
            <a href={buildHref("conversations", conversation)}>Turn {turn} of the conversation</a>
          </dd>
        </div>
      </dl>
    );
  return (
    <details class="result-details" open={isOpen}>
      <summary>
        <Badge tone="warning">{formatCount(differences.length, "conversation")}</Badge>
        {procedure ? `At line ${line} of ${humanizeName(procedure)}` : "Outside any procedure"}
      </summary>
      <div class="stack">
        {differences.slice(0, MAX_EXAMPLES).map(renderExample)}
        {differences[0]?.recorded == null && (
          <small>What was said is shown only to people who may read conversations.</small>
        )}
      </div>
    </details>
  );
}

function ReplaySummary({
  results: { looked_at: scannedCount, same: unchangedCount, differs: allDifferences, cannot_replay },
}: {
  results: Api["ReplayResponse"];
}) {
  const replayedCount = unchangedCount + allDifferences.length;
  const groups = [...Map.groupBy(allDifferences, (difference) => `${difference.procedure} ${difference.line}`)].sort(
    ([, left], [, right]) => right.length - left.length,
  );
  return (
    <>
      {replayedCount === 0 ? (
        <Notice tone="neutral">
          {scannedCount
            ? `Nothing to replay among the latest ${formatCount(scannedCount, "conversation")}.`
            : "There are no past conversations yet."}
        </Notice>
      ) : allDifferences.length ? (
        <Notice tone="warning">
          {formatNumber(allDifferences.length)} of {formatCount(replayedCount, "conversation")} would go another way.
          Check that this is what you meant.
        </Notice>
      ) : (
        <Notice tone="success">
          {unchangedCount === 1
            ? "The one conversation that used it"
            : `All ${formatNumber(unchangedCount)} conversations that used it`}{" "}
          would go the same way.
        </Notice>
      )}
      {groups.length > 0 && (
        <ul class="list">
          {groups.map(([locationKey, differences], index) => (
            <li key={locationKey}>
              <DifferenceGroup differences={differences} isOpen={index === 0} />
            </li>
          ))}
        </ul>
      )}
      {cannot_replay.length > 0 && (
        <details>
          <summary>{formatCount(cannot_replay.length, "conversation")} could not be replayed</summary>
          <ul class="stack tight indented">
            {cannot_replay.slice(0, 20).map(
              ({ conversation, turn, why: reason }) =>
                reason && (
                  <li key={conversation}>
                    <a href={buildHref("conversations", conversation)}>Turn {turn}</a>:{" "}
                    <InlineCodeText text={toSentence(reason)} />
                  </li>
                ),
            )}
          </ul>
        </details>
      )}
    </>
  );
}

export function ReplayCard({ name, companionDrafts }: { name: string; companionDrafts: string[] }) {
  const [sampleSize, setSampleSize] = useState<keyof typeof SAMPLE_SIZES>("200");
  const resultsQuery = useQuery(
    () =>
      unwrapResponse(
        api.POST("/v1/procedures/{name}/replay", {
          params: { path: { name } },
          body: { with: companionDrafts, last: Number(sampleSize) },
        }),
      ),
    sampleSize,
  );
  return (
    <Card
      title="Past conversations"
      subtitle="Real conversations, played against this draft. Nothing is sent."
      actions={<SegmentedControl label="How many" options={SAMPLE_SIZES} value={sampleSize} onChange={setSampleSize} />}
    >
      <QueryBoundary query={resultsQuery}>{(results) => <ReplaySummary results={results} />}</QueryBoundary>
    </Card>
  );
}
