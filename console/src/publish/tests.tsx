// The regression test results for a draft.

import { useState } from "preact/hooks";
import { type Api, api, unwrapResponse } from "../api/client";
import { useQuery } from "../api/hooks";
import { useHasRight } from "../shell/session";
import { Button } from "../ui/controls";
import { FormDialogButton } from "../ui/dialog";
import { formatCount, formatNumber, formatTitle, toSentence } from "../ui/format";
import { Badge, Card, InlineCodeText, Notice, QueryBoundary, RelativeTime } from "../ui/layout";
import { ValueList } from "../ui/values";

const MAX_COLLAPSED_FAILURES = 5;

export const getFailingCases = ({ cases }: Api["TestResults"]) => cases.filter((result) => result.status !== "passed");

function FailedCase({
  result: { name, file, status, failures },
  isOpen,
}: {
  result: Api["CaseResult"];
  isOpen: boolean;
}) {
  return (
    <details class="result-details" open={isOpen}>
      <summary>
        <Badge tone="error">{status === "failed" ? "Failed" : "No longer fits"}</Badge>
        {name}
      </summary>
      <div class="stack tight">
        {failures.map(({ line, message, expected, actual }, index) => (
          <div key={index} class="stack tight">
            <p>
              <InlineCodeText text={toSentence(message)} />{" "}
              <small>
                {file}, line {line}
              </small>
            </p>
            {expected != null && <ValueList values={{ expected, got: actual }} />}
          </div>
        ))}
      </div>
    </details>
  );
}

function TestSummary({ results }: { results: Api["TestResults"] }) {
  const { cases, problems: diagnostics, uncovered } = results;
  const failingCases = getFailingCases(results);
  const [isExpanded, setIsExpanded] = useState(false);
  return (
    <>
      {cases.length === 0 ? (
        <Notice tone="neutral">
          There are no tests yet. Try a conversation beside the editor, then save it as a test.
        </Notice>
      ) : failingCases.length ? (
        <Notice tone="error">
          {formatNumber(failingCases.length)} of {formatCount(cases.length, "test")}{" "}
          {failingCases.length === 1 ? "does" : "do"} not pass.
        </Notice>
      ) : (
        <Notice tone="success">
          {cases.length === 1 ? "The one test passes" : `All ${formatNumber(cases.length)} tests pass`}.
        </Notice>
      )}
      {diagnostics.map((diagnostic) => (
        <Notice key={diagnostic} tone="warning">
          <InlineCodeText text={diagnostic} />
        </Notice>
      ))}
      {failingCases.length > 0 && (
        <ul class="list">
          {failingCases.slice(0, isExpanded ? undefined : MAX_COLLAPSED_FAILURES).map((result, index) => (
            <li key={result.file + result.name}>
              <FailedCase result={result} isOpen={index === 0} />
            </li>
          ))}
        </ul>
      )}
      {!isExpanded && failingCases.length > MAX_COLLAPSED_FAILURES && (
        <Button variant="ghost" onClick={() => setIsExpanded(true)}>
          Show {formatNumber(failingCases.length - MAX_COLLAPSED_FAILURES)} more
        </Button>
      )}
      {cases.length > 0 && uncovered.length > 0 && (
        <details>
          <summary>
            {formatCount(uncovered.length, "step or branch has", "steps or branches have")} no passing test
          </summary>
          <ul class="stack tight indented">
            {uncovered.map(({ step, line, text }) => (
              <li key={line + text}>
                <strong>Step {step}</strong> <span class="muted">{text}</span>
              </li>
            ))}
          </ul>
        </details>
      )}
    </>
  );
}

export function TestsCard({
  name,
  companionDrafts,
  onResults,
}: {
  name: string;
  companionDrafts: string[];
  onResults: (results: Api["TestResults"]) => void;
}) {
  const canEdit = useHasRight("edit");
  const casesQuery = useQuery(() => unwrapResponse(api.GET("/v1/cases")));
  const resultsQuery = useQuery(async () => {
    const results = await unwrapResponse(
      api.POST("/v1/procedures/{name}/test", { params: { path: { name } }, body: { with: companionDrafts } }),
    );
    onResults(results);
    return results;
  });
  const renderRow = ({ name, text, saved_by, saved_at }: Api["SavedCaseView"]) => {
    const removeCase = async () => {
      await unwrapResponse(api.DELETE("/v1/cases/{name}", { params: { path: { name } } }));
      await Promise.all([casesQuery.reload(), resultsQuery.reload()]);
    };
    return (
      <li key={name} class="list-item">
        <details class="grow">
          <summary>
            {formatTitle(name)}{" "}
            <small>
              by {saved_by}, <RelativeTime at={saved_at} />
            </small>
          </summary>
          <pre class="code-block">{text}</pre>
        </details>
        {canEdit && (
          <FormDialogButton
            buttonText="Remove"
            buttonVariant="ghost"
            title="Remove this test?"
            variant="danger"
            submitLabel="Remove"
            onSubmit={removeCase}
          >
            <p>Drafts are no longer checked against “{formatTitle(name)}”.</p>
          </FormDialogButton>
        )}
      </li>
    );
  };
  return (
    <Card title="Tests" subtitle="Every saved conversation, played against this draft. No action or model is called.">
      <QueryBoundary query={resultsQuery}>{(results) => <TestSummary results={results} />}</QueryBoundary>
      {!!casesQuery.data?.length && (
        <details>
          <summary>{formatCount(casesQuery.data.length, "test")} saved in the console</summary>
          <ul class="list indented">{casesQuery.data.map(renderRow)}</ul>
        </details>
      )}
    </Card>
  );
}
