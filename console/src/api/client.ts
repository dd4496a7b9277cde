// The API client, typed from the server's OpenAPI document.

import createClient from "openapi-fetch";
import type { components, paths } from "../../generated/api";
import { toSentence } from "../ui/format";

export type Api = components["schemas"];

export const api = createClient<paths>({ headers: { "X-Requested-With": "console" } });

/** Dispatched on `window` when a request returns 401. */
export const SESSION_ENDED_EVENT = "tramline-session-ended";

export class ApiError extends Error {
  constructor(
    /** The HTTP status, or 0 if no response was received. */
    readonly status: number,
    message: string,
    readonly body?: unknown,
  ) {
    super(message);
  }
}

/** Returns the response body, or throws an `ApiError` with a user-facing message. */
export async function unwrapResponse<T>(
  request: Promise<{ data?: T; error?: unknown; response: Response }>,
): Promise<T> {
  const { data, error, response } = await request.catch(() => {
    throw new ApiError(0, "The server cannot be reached. Check your connection, then try again.");
  });
  if (response.ok) return data as T;
  if (response.status === 401) dispatchEvent(new Event(SESSION_ENDED_EVENT));
  const reason = (error as { error?: unknown } | undefined)?.error;
  throw new ApiError(
    response.status,
    typeof reason === "string" ? toSentence(reason) : "The server could not do that just now.",
    error,
  );
}

export const getErrorMessage = (error: unknown): string => (error instanceof Error ? error.message : String(error));

export const hasErrorStatus = (error: unknown, status: number): error is ApiError =>
  error instanceof ApiError && error.status === status;

/** Creates an idempotency key for a request. `crypto.randomUUID` is unavailable on plain HTTP. */
export const createRequestId = (): string => crypto.getRandomValues(new Uint32Array(4)).join("-");
