// Formats names, numbers and times for display.

const LOCALE = navigator.language.startsWith("en") ? navigator.language.split("@")[0] : "en";

export const capitalize = (text: string): string => text.charAt(0).toUpperCase() + text.slice(1);

export const toSentence = (text: string): string => capitalize(text) + (/[.?!]”?$/.test(text) ? "" : ".");

/** Converts `order.delivered_on` to "order delivered on". */
export const humanizeName = (name: string): string => name.replace(/[_.]+/g, " ").trim();

export const formatTitle = (name: string): string => capitalize(humanizeName(name));

export const formatNumber = (value: number, decimals = 0): string =>
  value.toLocaleString(LOCALE, { maximumFractionDigits: decimals });

export const formatCount = (count: number, singular: string, plural = `${singular}s`): string =>
  `${formatNumber(count)} ${count === 1 ? singular : plural}`;

export const formatPercent = (part: number, total: number): string =>
  total ? `${formatNumber((100 * part) / total)}%` : "";

export const formatList = (items: string[]): string => new Intl.ListFormat(LOCALE).format(items);

export const abbreviateVersion = (version: string): string => version.slice(0, 7);

const TIME_FORMAT = new Intl.DateTimeFormat(LOCALE, { timeStyle: "short" });
const DATE_FORMAT = new Intl.DateTimeFormat(LOCALE, { dateStyle: "medium" });
const DATE_TIME_FORMAT = new Intl.DateTimeFormat(LOCALE, { dateStyle: "medium", timeStyle: "short" });

export const formatTime = (at: string): string => TIME_FORMAT.format(new Date(at));

/** A date without a time is parsed as local noon, so that it is the same day in every time zone. */
export const formatDate = (at: string): string => DATE_FORMAT.format(new Date(at.includes("T") ? at : `${at}T12:00`));

export const formatDateTime = (at: string): string => DATE_TIME_FORMAT.format(new Date(at));

export function formatRelativeTime(at: string): string {
  const minutes = Math.floor((Date.now() - Date.parse(at)) / 60_000);
  if (minutes < 1) return "just now";
  if (minutes < 60) return `${minutes} min ago`;
  if (minutes < 24 * 60) return `${formatCount(Math.floor(minutes / 60), "hour")} ago`;
  return minutes < 7 * 24 * 60 ? `${formatCount(Math.floor(minutes / (24 * 60)), "day")} ago` : formatDate(at);
}

export const truncateText = (text: string, maxLength: number): string => {
  const characters = [...text];
  if (characters.length <= maxLength) return text;
  const prefix = characters.slice(0, maxLength - 1).join("");
  return `${prefix.trimEnd()}…`;
};

export const getLanguageName = (tag: string): string =>
  new Intl.DisplayNames(LOCALE, { type: "language" }).of(tag) ?? tag;
