// Trial state: starts a conversation on the draft, sends messages, and replays them after an edit.

import { useState } from "preact/hooks";
import { type Api, api, getErrorMessage, unwrapResponse } from "../api/client";
import { useMutation } from "../api/hooks";
import type { Draft } from "../editor/draft";
import { describeContent } from "../trace/content";

/** The simulated customer's identity and the outcome of simulated writes. */
export interface TrialOptions {
  phone: string;
  name: string;
  writes: Api["SimulatedWriteOutcome"];
  error: string;
}

export interface Trial {
  view?: Api["TrialView"];
  /** The outline of the source that the trial started with. */
  outline?: Api["ProcedureOutline"];
  /** The text of the message that is in flight. */
  pendingText?: string;
  isBusy: boolean;
  error?: string;
  options: TrialOptions;
  updateOptions: (options: TrialOptions) => void;
  /** Without `content`, sends the procedure's first trigger phrase. Resolves to false if nothing was sent. */
  send: (content?: Api["MessageContent"]) => Promise<boolean>;
  /** Resends the messages to the current draft, stopping at a tap whose option is no longer offered. */
  replay: () => Promise<void>;
  clear: () => void;
  proposeCase: () => Promise<Api["ExportCaseResponse"]>;
  drafts: { procedure: string; with: string[] };
}

interface TrialState {
  view: Api["TrialView"];
  outline?: Api["ProcedureOutline"];
  sentMessages: Api["TrialMessageRequest"][];
}

const OPTIONS_STORAGE_KEY = "trial";
const DEFAULT_OPTIONS: TrialOptions = { phone: "+15555550100", name: "", writes: "succeeds", error: "" };

export function useTrial(draft: Draft, companionDrafts: string[], outline?: Api["ProcedureOutline"]): Trial {
  const [options, setOptions] = useState<TrialOptions>(() => ({
    ...DEFAULT_OPTIONS,
    ...JSON.parse(sessionStorage.getItem(OPTIONS_STORAGE_KEY) ?? "{}"),
  }));
  const [trialState, setTrialState] = useState<TrialState | undefined>(undefined);
  const [pendingText, setPendingText] = useState<string | undefined>(undefined);
  const [error, setError] = useState<string | undefined>(undefined);
  const mutation = useMutation();

  const startTrial = async (): Promise<TrialState> => {
    const body = { source: draft.text, with: companionDrafts, phone: options.phone, name: options.name };
    return {
      view: await unwrapResponse(
        api.POST("/v1/procedures/{name}/trials", { params: { path: { name: draft.stored.name } }, body }),
      ),
      outline,
      sentMessages: [],
    };
  };
  const postMessage = async (state: TrialState, body: Api["TrialMessageRequest"]): Promise<TrialState> => {
    const view = await unwrapResponse(
      api.POST("/v1/trials/{id}/messages", { params: { path: { id: state.view.id } }, body }),
    );
    const nextState = { ...state, view, sentMessages: [...state.sentMessages, body] };
    setTrialState(nextState);
    return nextState;
  };
  const runAction = async (action: () => Promise<unknown>): Promise<boolean> => {
    let isDone = false;
    await mutation.run(async () => {
      setError(undefined);
      try {
        await action();
        isDone = true;
      } catch (error) {
        setError(getErrorMessage(error));
      }
      setPendingText(undefined);
    });
    return isDone;
  };
  const clear = () => {
    setTrialState(undefined);
    setError(undefined);
  };

  const send = (content?: Api["MessageContent"]) =>
    runAction(async () => {
      setPendingText(content && describeContent(content));
      const state = trialState ?? (await startTrial());
      const [opening] = state.view.openings;
      if (!content && !opening)
        throw new Error(
          `No message starts this procedure. Give it a Phrases: line, use it from one that has, or type /start ${draft.stored.name} with its inputs.`,
        );
      await postMessage(state, {
        content: content ?? { text: opening ?? "" },
        writes: options.writes,
        error: options.error || undefined,
      });
    });
  const replay = async () => {
    await runAction(async () => {
      let state = await startTrial();
      for (const message of trialState?.sentMessages ?? []) {
        let { content } = message;
        if (typeof content === "object" && "tap" in content) {
          const { title } = content.tap;
          const option = state.view.turns
            .at(-1)
            ?.messages.flatMap((reply) => reply.options)
            .find((choice) => choice.title === title);
          if (!option) break;
          content = { tap: option };
        }
        state = await postMessage(state, { ...message, content });
      }
      setTrialState(state);
    });
  };
  const updateOptions = (newOptions: TrialOptions) => {
    if (newOptions.phone !== options.phone || newOptions.name !== options.name) clear();
    setOptions(newOptions);
    sessionStorage.setItem(OPTIONS_STORAGE_KEY, JSON.stringify({ phone: newOptions.phone, name: newOptions.name }));
  };
  const proposeCase = async () => {
    await draft.save();
    return unwrapResponse(api.GET("/v1/trials/{id}/case", { params: { path: { id: trialState?.view.id ?? "" } } }));
  };
  const drafts = { procedure: draft.stored.name, with: companionDrafts };
  return {
    proposeCase,
    drafts,
    view: trialState?.view,
    outline: trialState?.outline,
    pendingText,
    isBusy: mutation.isBusy,
    error,
    options,
    updateOptions,
    send,
    replay,
    clear,
  };
}
