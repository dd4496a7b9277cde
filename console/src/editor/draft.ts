// A procedure's draft: autosaved, with revision checks so that another user's save is never overwritten.

import { useEffect, useMemo, useState } from "preact/hooks";
import { type Api, api, getErrorMessage, hasErrorStatus, unwrapResponse } from "../api/client";
import { useInterval, useWindowEvent } from "../api/hooks";
import { showToast } from "../ui/toast";

type StoredProcedure = Api["ProcedureSourceView"];

const AUTOSAVE_DEBOUNCE_MS = 600;
const POLL_INTERVAL_MS = 5000;

/** Normalizes line endings to `\n`, the only kind that the editor uses. */
export const getNormalizedSource = ({ source }: StoredProcedure): string => source.replace(/\r\n?/g, "\n");

export class Draft {
  text: string;
  /** Another user's concurrent save. Autosave is suspended until the conflict is resolved. */
  conflictingRemote?: StoredProcedure;
  saveError?: string;
  private pendingSave?: Promise<void>;

  /** `stored` is the base revision of `text`. Unsaved text survives a reload in session storage at `storageKey`. */
  constructor(
    public stored: StoredProcedure,
    private readonly storageKey: string,
    private readonly onChange: () => void,
  ) {
    const unsaved: Pick<Draft, "stored" | "text"> | null = JSON.parse(sessionStorage.getItem(storageKey) ?? "null");
    const hasUnsavedText = unsaved && unsaved.text !== getNormalizedSource(stored);
    this.text = hasUnsavedText ? unsaved.text : getNormalizedSource(stored);
    if (hasUnsavedText) this.stored = unsaved.stored;
  }

  get isSaved(): boolean {
    return this.text === getNormalizedSource(this.stored);
  }

  private get params() {
    return { path: { name: this.stored.name } };
  }

  setText(text: string): void {
    this.text = text;
    this.onChange();
  }

  /** Makes `stored` the base revision and `text` the editor's content. */
  rebaseOnto(stored: StoredProcedure, text = getNormalizedSource(stored)): void {
    this.stored = stored;
    this.text = text;
    this.conflictingRemote = undefined;
    this.saveError = undefined;
    this.persistUnsavedText();
    this.onChange();
  }

  /** Resolves when the text is saved, or when saving has failed or conflicted. */
  save(): Promise<void> {
    this.persistUnsavedText();
    this.pendingSave ??= this.saveUntilSynced().finally(() => {
      this.pendingSave = undefined;
      this.persistUnsavedText();
      this.onChange();
    });
    return this.pendingSave;
  }

  private async saveUntilSynced(): Promise<void> {
    while (!this.isSaved && !this.conflictingRemote) {
      const body = { source: this.text, revision: this.stored.revision };
      try {
        const saved = await unwrapResponse(api.PUT("/v1/procedures/{name}/draft", { params: this.params, body }));
        this.stored = { ...saved, source: body.source };
      } catch (error) {
        const current = hasErrorStatus(error, 409) && (error.body as Api["ConflictBody"]).current;
        if (!current) {
          this.saveError = getErrorMessage(error);
          return;
        }
        // Identical text is not a conflict: the response to an earlier save may have been lost.
        if (getNormalizedSource(current) === body.source) this.stored = current;
        else this.conflictingRemote = current;
      }
    }
    this.saveError = undefined;
  }

  /** Loads the server's revision unless there are unsaved edits. Returns true if the revision changed. */
  async refresh(): Promise<boolean> {
    const previous = this.stored;
    const current = await unwrapResponse(api.GET("/v1/procedures/{name}", { params: this.params }));
    if (this.stored !== previous || !this.isSaved || this.pendingSave) return false;
    const hasNewRevision = current.revision !== previous.revision;
    this.rebaseOnto(hasNewRevision ? current : { ...current, source: previous.source });
    return hasNewRevision;
  }

  async discard(): Promise<void> {
    await this.save();
    await unwrapResponse(
      api.DELETE("/v1/procedures/{name}/draft", {
        params: { ...this.params, query: { revision: this.stored.revision } },
      }),
    );
  }

  private persistUnsavedText(): void {
    if (this.isSaved) sessionStorage.removeItem(this.storageKey);
    else sessionStorage.setItem(this.storageKey, JSON.stringify({ stored: this.stored, text: this.text }));
  }
}

export function useDraft(stored: StoredProcedure, author: string): Draft {
  const [, forceRender] = useState({});
  const draft = useMemo(
    () => new Draft(stored, `draft/${author}/${stored.name}`, () => forceRender({})),
    [stored, author],
  );
  useEffect(() => {
    const timer = setTimeout(() => draft.save(), AUTOSAVE_DEBOUNCE_MS);
    return () => clearTimeout(timer);
  }, [draft, draft.text, draft.conflictingRemote]);
  useEffect(() => () => void draft.save(), [draft]);
  useInterval(POLL_INTERVAL_MS, async () => {
    if (!draft.isSaved) return draft.save();
    if (await draft.refresh().catch(() => false))
      showToast(`${draft.stored.draft?.saved_by ?? "Someone"} changed this procedure. You now see their text.`);
  });
  useWindowEvent("beforeunload", (event) => {
    if (draft.isSaved) return;
    void draft.save();
    event.preventDefault();
  });
  return draft;
}
