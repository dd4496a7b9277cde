// The page that learns a skill from selected episodes.

import { useState } from "preact/hooks";
import { type Api, api, unwrapResponse } from "../api/client";
import { usePagination, useQuery } from "../api/hooks";
import { buildHref, navigate } from "../shell/route";
import { useCurrentUser } from "../shell/session";
import { Checkbox, Field, FileButton, Form, type FormValues, Pager, SegmentedControl, TextField } from "../ui/controls";
import { formatCount, humanizeName } from "../ui/format";
import { BackLink, Card, EmptyState, Notice, Page, QueryBoundary } from "../ui/layout";
import { showToast } from "../ui/toast";
import { isRecord, summarizeValue } from "../ui/values";
import { RejectionDetails, unwrapValidation } from "./gates";

type Episode = Api["Episode"];

const PAGE_SIZE = 20;

/** `file` contains one episode, an array of episodes, or an array of actions. */
function parseEpisodes(file: unknown): Episode[] {
  const items = [file].flat();
  const episodes = items.some((item) => isRecord(item) && "tool" in item) ? [{ actions: items }] : items;
  const isEpisode = (value: unknown) =>
    isRecord(value) &&
    Array.isArray(value.actions) &&
    value.actions.every((action) => isRecord(action) && typeof action.tool === "string");
  if (!episodes.every(isEpisode)) throw new Error("That file holds no episodes: each has a list of actions.");
  return episodes as Episode[];
}

function parseGraph(text: string): Record<string, unknown> {
  try {
    return JSON.parse(text);
  } catch (error) {
    throw new Error(`The graph is not valid JSON. ${error instanceof Error ? error.message : ""}`);
  }
}

export function LearnSkillPage() {
  const { has_model } = useCurrentUser();
  const pagination = usePagination<number>();
  const offset = pagination.cursor ?? 0;
  const episodesQuery = useQuery(
    () => unwrapResponse(api.GET("/v1/episodes", { params: { query: { offset, limit: PAGE_SIZE } } })),
    String(offset),
  );
  const [uploadedEpisodes, setUploadedEpisodes] = useState<Episode[]>([]);
  const [selection, setSelection] = useState<Record<string, Episode>>({});
  const [author, setAuthor] = useState<"model" | "user">(has_model ? "model" : "user");
  const [rejection, setRejection] = useState<Api["SkillJudgment"] | undefined>(undefined);
  const episodes = Object.values(selection);

  const renderRow = (key: string, episode: Episode, conversation?: string) => {
    const { [key]: selectedEpisode, ...otherSelections } = selection;
    const values = [
      ...new Set(episode.actions.flatMap((action) => Object.values(action.args ?? {}).map(summarizeValue))),
    ];
    return (
      <li key={key} class="list-item">
        <div class="grow">
          <Checkbox
            checked={!!selectedEpisode}
            onChange={() => setSelection(selectedEpisode ? otherSelections : { ...otherSelections, [key]: episode })}
            label={<strong>{episode.actions.map((action) => humanizeName(action.tool)).join(" → ")}</strong>}
            hint={<bdi>{values.join("; ")}</bdi>}
          />
        </div>
        {conversation ? (
          <a href={buildHref("conversations", conversation)} target="_blank" rel="noopener">
            Conversation
          </a>
        ) : (
          <small>From a file</small>
        )}
      </li>
    );
  };
  const addFiles = (files: unknown[]) => {
    const newEpisodes = files.flatMap(parseEpisodes);
    setSelection({
      ...selection,
      ...Object.fromEntries(newEpisodes.map((episode, index) => [`file ${uploadedEpisodes.length + index}`, episode])),
    });
    setUploadedEpisodes([...uploadedEpisodes, ...newEpisodes]);
  };
  const learnSkill = async ({ getText }: FormValues) => {
    if (episodes.length === 0) throw new Error("Choose at least one episode.");
    setRejection(undefined);
    const graphSource =
      author === "model"
        ? { name: getText("name").trim().toLowerCase().replace(/\s+/g, "_") }
        : { graph: parseGraph(getText("graph")) };
    const validation = await unwrapValidation(
      api.POST("/v1/skills", { body: { ...graphSource, episodes, replace: !!getText("replace") } }),
    );
    if (!validation.kept) return setRejection(validation);
    showToast("The skill is kept. It starts at learning.");
    navigate(buildHref("skills", validation.kept.name));
  };

  return (
    <Page
      title="Learn a skill"
      subtitle="Choose a few times that your team did the same routine. What is learned must reproduce every one."
      backLink={<BackLink href={buildHref("skills")} label="All skills" />}
    >
      <div class="columns">
        <Card
          title="Episodes"
          subtitle={`${formatCount(episodes.length, "episode")} chosen.`}
          actions={
            <FileButton multiple onRead={addFiles}>
              Add from files
            </FileButton>
          }
        >
          <QueryBoundary query={episodesQuery}>
            {(page) => (
              <>
                {page.length + uploadedEpisodes.length === 0 && (
                  <EmptyState icon="play" title="No episodes yet">
                    Claim a conversation in the inbox and use “Run an action”. Everything that you run until you release
                    it is one episode.
                  </EmptyState>
                )}
                <ul class="list">
                  {uploadedEpisodes.map((episode, index) => renderRow(`file ${index}`, episode))}
                  {page.flatMap(({ conversation, episodes }) =>
                    episodes.map((episode, index) => renderRow(`${conversation} ${index}`, episode, conversation)),
                  )}
                </ul>
                <Pager pagination={pagination} nextCursor={page.length === PAGE_SIZE ? offset + PAGE_SIZE : null} />
              </>
            )}
          </QueryBoundary>
        </Card>
        <Card title="The skill">
          {has_model ? (
            <SegmentedControl
              label="Who writes it"
              options={{ model: "A model proposes it", user: "I have a graph" }}
              value={author}
              onChange={setAuthor}
            />
          ) : (
            <Notice tone="neutral">
              No model is set up to propose it, so paste its graph. The gates check it in the same way.
            </Notice>
          )}
          <Form submitLabel="Learn" onSubmit={learnSkill}>
            {author === "model" ? (
              <Field
                label="Name"
                name="name"
                required
                autocomplete="off"
                placeholder="Goodwill refund"
                hint="This takes one model call. Running the skill takes none."
              />
            ) : (
              <TextField label="Graph" name="graph" rows={8} required spellcheck={false} />
            )}
            <Checkbox name="replace" label="Replace a skill of the same name" />
          </Form>
          {rejection && <RejectionDetails validation={rejection} />}
        </Card>
      </div>
    </Page>
  );
}
