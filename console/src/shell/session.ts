// The current user and their rights.

import { createContext } from "preact";
import { useContext } from "preact/hooks";
import type { Api } from "../api/client";

export const SessionContext = createContext<Api["CurrentUser"]>({
  name: "",
  rights: [],
  business: "",
  has_model: false,
});

export const useCurrentUser = (): Api["CurrentUser"] => useContext(SessionContext);

/** Whether the current user has at least one of `rights`. */
export const useHasRight = (...rights: Api["Right"][]): boolean =>
  useCurrentUser().rights.some((right) => rights.includes(right));
