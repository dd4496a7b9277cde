// Renders a skill's gate diagnostics and steps.

import { type Api, hasErrorStatus, unwrapResponse } from "../api/client";
import { toSentence } from "../ui/format";
import { InlineCodeText, Notice } from "../ui/layout";

type SkillValidation = Api["SkillJudgment"];

/** Like `unwrapResponse`, but returns the body of a 422 response that contains gate diagnostics. */
export const unwrapValidation = (
  request: Parameters<typeof unwrapResponse<SkillValidation>>[0],
): Promise<SkillValidation> =>
  unwrapResponse(request).catch((error: unknown) => {
    if (hasErrorStatus(error, 422) && (error.body as Partial<SkillValidation>).problems)
      return error.body as SkillValidation;
    throw error;
  });

export function SkillDiagnosticList({ diagnostics }: { diagnostics: Api["SkillProblem"][] }) {
  return (
    <ul class="skill-diagnostics">
      {diagnostics.map(({ code, node, message }, index) => (
        <li key={index}>
          <InlineCodeText text={toSentence(message)} />{" "}
          <small>
            {code}
            {node && `, at ${node}`}
          </small>
        </li>
      ))}
    </ul>
  );
}

export function SkillSteps({ steps }: { steps: string[] }) {
  return (
    <ol class="skill-steps">
      {steps.map((step, index) => (
        <li key={index}>
          <span class="step-number">{index + 1}</span>
          <p class="grow pre-wrap">{step}</p>
        </li>
      ))}
    </ol>
  );
}

export function RejectionDetails({
  validation: { problems: diagnostics, steps, graph },
}: {
  validation: SkillValidation;
}) {
  return (
    <>
      <Notice tone="error">
        <strong>The gates refused it, so nothing was kept.</strong>
        <SkillDiagnosticList diagnostics={diagnostics} />
      </Notice>
      {steps.length > 0 && <SkillSteps steps={steps} />}
      {graph && (
        <details>
          <summary>The graph that was refused</summary>
          <pre class="code-block">{JSON.stringify(graph, null, 2)}</pre>
        </details>
      )}
    </>
  );
}
