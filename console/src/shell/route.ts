// Hash-based routing: the server serves a single page, and a sign-in token never reaches an access log.

import { useState } from "preact/hooks";
import { useWindowEvent } from "../api/hooks";

export interface Route {
  path: string[];
  query: URLSearchParams;
}

function decodeSegment(segment: string): string {
  try {
    return decodeURIComponent(segment);
  } catch {
    return segment;
  }
}

function parseCurrentRoute(): Route {
  const [path = "", query] = location.hash.slice(1).split("?");
  return { path: path.split("/").filter(Boolean).map(decodeSegment), query: new URLSearchParams(query) };
}

export function useRoute(): Route {
  const [route, setRoute] = useState(parseCurrentRoute);
  useWindowEvent("hashchange", () => setRoute(parseCurrentRoute()));
  return route;
}

export const buildHref = (...path: string[]): string => `#/${path.map(encodeURIComponent).join("/")}`;

export function appendQuery(href: string, query: Record<string, string | undefined>): string {
  const definedEntries = Object.entries(query).filter((entry): entry is [string, string] => !!entry[1]);
  return definedEntries.length ? `${href}?${new URLSearchParams(definedEntries)}` : href;
}

export const navigate = (href: string): void => location.assign(href);

/** Navigates to `href` without adding a history entry. */
export const replaceLocation = (href: string): void => location.replace(href);
