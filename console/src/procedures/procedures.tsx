// The procedure list, and routing to a single procedure.

import { useState } from "preact/hooks";
import { api, unwrapResponse } from "../api/client";
import { buildHref, navigate, type Route } from "../shell/route";
import { useHasRight } from "../shell/session";
import { Field, type FormValues, SearchBox } from "../ui/controls";
import { FormDialogButton } from "../ui/dialog";
import { formatCount } from "../ui/format";
import { Icon } from "../ui/icon";
import { EmptyState, Notice, Page, QueryBoundary, RelativeTime } from "../ui/layout";
import { AuthoringPage } from "./authoring";
import { getProcedureTitle, ProcedureStatusBadges, type ProcedureSummary, useProcedures } from "./summary";

export function ProceduresPage({ path: [name, tab] }: Route) {
  return name ? <AuthoringPage key={name} name={name} tab={tab} /> : <ProcedureListPage />;
}

const stripQuotes = (text: string): string => text.replace(/["“”\\]/g, "");

/** `phrase` is an unmatched customer request, used as the new procedure's default trigger phrase. */
export function NewProcedureButton({ phrase }: { phrase?: string }) {
  const createProcedure = async ({ getText }: FormValues) => {
    const name = getText("name").trim();
    const typedPhrase = stripQuotes(getText("phrase")).trim();
    const triggerPhrase = typedPhrase || stripQuotes(name.toLowerCase());
    const steps = `1. "Please tell me a little more."  /ask text @request\n2. /handoff the customer needs a person`;
    const source = `# ${name}\n\nPhrases: "${triggerPhrase}"\n\n${steps}\n`;
    const procedure = await unwrapResponse(api.POST("/v1/procedures", { body: { name, source } }));
    navigate(buildHref("procedures", procedure.name));
  };
  const buttonProps = phrase
    ? ({ buttonText: "Write a procedure", buttonVariant: "ghost" } as const)
    : ({ buttonText: "New procedure", buttonVariant: "primary" } as const);
  return (
    <FormDialogButton
      {...buttonProps}
      icon="plus"
      title="New procedure"
      submitLabel="Start writing"
      onSubmit={createProcedure}
    >
      <Field
        label="What does it do?"
        name="name"
        required
        autocomplete="off"
        placeholder="Change a delivery date"
        hint="Customers see this in the menu, once you publish it."
      />
      <Field
        label="What might a customer say?"
        name="phrase"
        autocomplete="off"
        defaultValue={phrase}
        hint="Optional. You can add more phrases later."
      />
    </FormDialogButton>
  );
}

function ProcedureRow({ summary }: { summary: ProcedureSummary }) {
  const { name, when, draft, runs, is_editable } = summary;
  return (
    <li>
      <a class="list-item wrap" href={is_editable ? buildHref("procedures", name) : buildHref("skills")}>
        <span class="list-item-icon">
          <Icon name={is_editable ? "document" : "ladder"} />
        </span>
        <span class="grow">
          <strong>{getProcedureTitle(summary)}</strong>
          {when && <small class="truncate block">When {when}</small>}
          {draft && (
            <small class="block">
              Edited by {draft.saved_by}, <RelativeTime at={draft.saved_at} />
            </small>
          )}
        </span>
        {runs > 0 && <small>{formatCount(runs, "customer")} in it now</small>}
        <ProcedureStatusBadges {...summary} />
      </a>
    </li>
  );
}

function ProcedureListPage() {
  const proceduresQuery = useProcedures();
  const [searchTerm, setSearchTerm] = useState("");
  const newProcedureButton = useHasRight("edit") && <NewProcedureButton />;
  const renderGroup = (title: string, members: ProcedureSummary[]) =>
    members.length > 0 && (
      <section class="stack tight" aria-label={title}>
        <h2 class="group-title">{title}</h2>
        <ul class="card flush list">
          {members.map((summary) => (
            <ProcedureRow key={summary.name} summary={summary} />
          ))}
        </ul>
      </section>
    );
  return (
    <Page
      title="Procedures"
      subtitle="What happens when a customer writes, in your own words."
      actions={newProcedureButton}
    >
      <QueryBoundary query={proceduresQuery}>
        {(procedures) => {
          if (procedures.length === 0)
            return (
              <EmptyState icon="document" title="No procedures yet">
                A procedure is a numbered list of steps, much as you would write for a new colleague. Start with what
                customers ask for most.
              </EmptyState>
            );
          const matches = procedures
            .filter((procedure) =>
              `${procedure.name} ${getProcedureTitle(procedure)} ${procedure.when ?? ""}`
                .toLowerCase()
                .includes(searchTerm.trim().toLowerCase()),
            )
            .sort((left, right) => getProcedureTitle(left).localeCompare(getProcedureTitle(right)));
          const unsyncedCount = procedures.filter((procedure) => procedure.differs_from_file).length;
          return (
            <>
              <SearchBox label="Find a procedure" value={searchTerm} onInput={setSearchTerm} />
              {matches.length === 0 && <EmptyState icon="search" title="No procedure matches" />}
              {renderGroup(
                "Customers can ask for these",
                matches.filter((procedure) => procedure.is_offered),
              )}
              {renderGroup(
                "Used by other procedures",
                matches.filter((procedure) => !procedure.is_offered),
              )}
              {unsyncedCount > 0 && (
                <Notice tone="neutral">
                  {formatCount(unsyncedCount, "procedure")} published here {unsyncedCount === 1 ? "is" : "are"} newer
                  than the workspace’s files. Whoever runs the server can bring the files up to date with{" "}
                  <code>tramline pull</code>.
                </Notice>
              )}
            </>
          );
        }}
      </QueryBoundary>
    </Page>
  );
}
