// The skill list, and routing to a single skill.

import "./skills.css";
import { useState } from "preact/hooks";
import { type Api, api, unwrapResponse } from "../api/client";
import { useQuery } from "../api/hooks";
import { appendQuery, buildHref, navigate, type Route } from "../shell/route";
import { useHasRight } from "../shell/session";
import { FileButton, Form } from "../ui/controls";
import { Dialog } from "../ui/dialog";
import { formatCount, formatList, formatTitle, humanizeName } from "../ui/format";
import { Icon } from "../ui/icon";
import { Badge, EmptyState, Page, QueryBoundary } from "../ui/layout";
import { RejectionDetails, unwrapValidation } from "./gates";
import { LearnSkillPage } from "./learn";
import { useOpenRuns, WaitingRuns } from "./open-runs";
import { SkillPage } from "./skill";
import { STAGES } from "./trust-stage";

export function SkillsPage({ path: [name], query }: Route) {
  if (query.has("learn")) return <LearnSkillPage />;
  return name ? <SkillPage key={name} name={name} /> : <SkillListPage />;
}

function ImportSkillButton() {
  const [skillPackage, setSkillPackage] = useState<Api["SkillPackage"] | undefined>(undefined);
  const [rejection, setRejection] = useState<Api["SkillJudgment"] | undefined>(undefined);
  const closeDialog = () => {
    setSkillPackage(undefined);
    setRejection(undefined);
  };
  const importSkill = async (body: Api["SkillPackage"]) => {
    const validation = await unwrapValidation(api.POST("/v1/skill-imports", { body }));
    if (validation.kept) navigate(buildHref("skills", validation.kept.name));
    else setRejection(validation);
  };
  return (
    <>
      <FileButton onRead={([file]) => setSkillPackage(file as Api["SkillPackage"])}>Import</FileButton>
      {skillPackage && (
        <Dialog title="Import this skill?" onClose={closeDialog}>
          {rejection ? (
            <RejectionDetails validation={rejection} />
          ) : (
            <Form submitLabel="Import" onSubmit={() => importSkill(skillPackage)} onCancel={closeDialog}>
              <p>
                It goes through the gates again, and starts at learning. A skill of the same name is retired, and its
                trust with it.
              </p>
            </Form>
          )}
        </Dialog>
      )}
    </>
  );
}

function SkillListPage() {
  const skillsQuery = useQuery(() => unwrapResponse(api.GET("/v1/skills")));
  const runsQuery = useOpenRuns();
  const actions = useHasRight("publish") && (
    <>
      <ImportSkillButton />
      <a class="button primary" href={appendQuery(buildHref("skills"), { learn: "1" })}>
        <Icon name="plus" />
        Learn a skill
      </a>
    </>
  );
  const renderRow = ({
    name,
    stage,
    tools,
    runs_to_next_stage: remainingRuns,
    passes_every_gate,
  }: Api["SkillView"]) => (
    <li key={name}>
      <a class="list-item wrap" href={buildHref("skills", name)}>
        <span class="list-item-icon">
          <Icon name="ladder" />
        </span>
        <span class="grow">
          <strong>{formatTitle(name)}</strong>
          <small class="block">Runs {formatList(tools.map(humanizeName))}</small>
        </span>
        {remainingRuns != null && <small>{formatCount(remainingRuns, "clean run")} to the next stage</small>}
        {!passes_every_gate && <Badge tone="warning">Staff only</Badge>}
        <Badge tone={STAGES[stage].tone}>{STAGES[stage].title}</Badge>
      </a>
    </li>
  );
  return (
    <Page
      title="Skills"
      subtitle="Routines learned from what your team does. They run with no model, and earn trust run by run."
      actions={actions}
    >
      <WaitingRuns runs={runsQuery.data} onRunUpdated={() => Promise.all([runsQuery.reload(), skillsQuery.reload()])} />
      <QueryBoundary query={skillsQuery}>
        {(skills) =>
          skills.length ? (
            <ul class="card flush list">{skills.map(renderRow)}</ul>
          ) : (
            <EmptyState icon="ladder" title="No skills yet">
              When your team runs actions for a customer in the inbox, that is recorded as an episode. A skill is
              learned from a few that are alike.
            </EmptyState>
          )
        }
      </QueryBoundary>
    </Page>
  );
}
