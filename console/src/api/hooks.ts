// Hooks for queries and mutations, with their pending and error states.

import { useCallback, useEffect, useMemo, useRef, useState } from "preact/hooks";
import { showToast } from "../ui/toast";
import { getErrorMessage } from "./client";

export interface QueryState<T> {
  data?: T;
  error?: string;
  /** Refetches. `data` keeps its value until the response arrives. */
  reload: () => Promise<void>;
}

/** A ref to the latest render's `value`, for callbacks that outlive a render. */
export function useLatest<T>(value: T): { readonly current: T } {
  const latest = useRef(value);
  latest.current = value;
  return latest;
}

/** Calls `fetchData` whenever `key` changes. A response to a superseded request is discarded. */
export function useQuery<T>(fetchData: () => Promise<T>, key = ""): QueryState<T> {
  const [state, setState] = useState<{ key: string; data?: T; error?: string }>({ key });
  const latest = useLatest(fetchData);
  const latestRequestId = useRef(0);
  const reload = useCallback(async () => {
    const requestId = ++latestRequestId.current;
    try {
      const data = await latest.current();
      if (requestId === latestRequestId.current) setState({ key, data });
    } catch (error) {
      if (requestId === latestRequestId.current)
        setState((previous) => ({ ...(previous.key === key ? previous : { key }), error: getErrorMessage(error) }));
    }
  }, [key, latest]);
  useEffect(() => void reload(), [reload]);
  return state.key === key ? { data: state.data, error: state.error, reload } : { reload };
}

export interface MutationState {
  isBusy: boolean;
  error?: string;
  /** Does nothing while an earlier action is pending, so a double click runs `action` once. */
  run: (action: () => Promise<unknown>) => Promise<void>;
}

/** Errors are shown in a toast, unless `errorDisplay` is "inline" and the caller renders `error`. */
export function useMutation(errorDisplay: "toast" | "inline" = "toast"): MutationState {
  const [state, setState] = useState<{ isBusy: boolean; error?: string }>({ isBusy: false });
  const isRunning = useRef(false);
  const run = async (action: () => Promise<unknown>) => {
    if (isRunning.current) return;
    isRunning.current = true;
    setState({ isBusy: true });
    try {
      await action();
      setState({ isBusy: false });
    } catch (error) {
      setState({ isBusy: false, error: getErrorMessage(error) });
      if (errorDisplay === "toast") showToast(getErrorMessage(error), "error");
    } finally {
      isRunning.current = false;
    }
  };
  return { ...state, run };
}

export interface PaginationState<Cursor> {
  /** Undefined on the first page. */
  cursor?: Cursor;
  pageNumber: number;
  goToNext: (cursor: Cursor) => void;
  goToPrevious: () => void;
}

/** Tracks the cursor stack of a paginated list. Resets to the first page when `key` changes. */
export function usePagination<Cursor>(key = ""): PaginationState<Cursor> {
  const [state, setState] = useState({ key, cursors: [] as Cursor[] });
  const cursors = useMemo(() => (state.key === key ? state.cursors : []), [state, key]);
  return {
    cursor: cursors.at(-1),
    pageNumber: cursors.length + 1,
    goToNext: (cursor) => setState({ key, cursors: [...cursors, cursor] }),
    goToPrevious: () => setState({ key, cursors: cursors.slice(0, -1) }),
  };
}

/** Calls `callback` every `intervalMs` while the tab is visible, and when it becomes visible again. */
export function useInterval(intervalMs: number, callback: () => unknown): void {
  const latest = useLatest(callback);
  useEffect(() => {
    const callIfVisible = () => {
      if (!document.hidden) latest.current();
    };
    const timer = setInterval(callIfVisible, intervalMs);
    document.addEventListener("visibilitychange", callIfVisible);
    return () => {
      clearInterval(timer);
      document.removeEventListener("visibilitychange", callIfVisible);
    };
  }, [intervalMs, latest]);
}

/** Adds `listener` to `window` while the component is mounted. */
export function useWindowEvent<E extends Event>(name: string, listener: (event: E) => unknown): void {
  const latest = useLatest(listener);
  useEffect(() => {
    const handleEvent = (event: Event) => latest.current(event as E);
    addEventListener(name, handleEvent);
    return () => removeEventListener(name, handleEvent);
  }, [name, latest]);
}
