// The stored phrasings of a procedure's unquoted text.

import { type Api, api, unwrapResponse } from "../api/client";
import { useQuery } from "../api/hooks";
import { useCurrentUser, useHasRight } from "../shell/session";
import { type FormValues, TextField } from "../ui/controls";
import { FormDialogButton } from "../ui/dialog";
import { getLanguageName } from "../ui/format";
import { Badge, Card, EmptyState, QueryBoundary } from "../ui/layout";
import { showToast } from "../ui/toast";

export function PhrasingList({ name }: { name: string }) {
  const { has_model } = useCurrentUser();
  const canReplace = useHasRight("publish");
  const phrasingsQuery = useQuery(() =>
    unwrapResponse(api.GET("/v1/phrasings", { params: { query: { procedure: name } } })),
  );
  const renderRow = ({ key, text, language, phrasing }: Api["PhrasingView"]) => {
    const replacePhrasing = async (formValues: FormValues) => {
      await unwrapResponse(
        api.PUT("/v1/phrasings/{key}", {
          params: { path: { key } },
          body: { phrasing: formValues.getText("phrasing") },
        }),
      );
      showToast("Customers now get your wording.");
      await phrasingsQuery.reload();
    };
    return (
      <li key={key} class="list-item wrap">
        <div class="grow stack tight">
          <small class="pre-wrap">You wrote: {text}</small>
          <p class="pre-wrap" lang={language}>
            {phrasing}
          </p>
        </div>
        <Badge>{getLanguageName(language)}</Badge>
        {canReplace && (
          <FormDialogButton
            buttonText="Replace"
            title="Replace the wording"
            submitLabel="Use this wording"
            onSubmit={replacePhrasing}
          >
            <p class="muted pre-wrap">You wrote: {text}</p>
            <TextField
              label="Customers get"
              name="phrasing"
              defaultValue={phrasing}
              required
              hint="Keep each @variable. It takes effect without a publish."
            />
          </FormDialogButton>
        )}
      </li>
    );
  };
  return (
    <Card
      title="Wording"
      subtitle="Text without quotes is put in your business’s voice once for each language, and that wording is kept."
    >
      <QueryBoundary query={phrasingsQuery}>
        {(phrasings) =>
          phrasings.length ? (
            <ul class="list">{phrasings.map(renderRow)}</ul>
          ) : (
            <EmptyState icon="quote" title="No stored wording">
              {has_model
                ? "A line without quotes appears here once a customer or a trial has reached it."
                : "No model is set up, so every line is sent as you wrote it."}
            </EmptyState>
          )
        }
      </QueryBoundary>
    </Card>
  );
}
