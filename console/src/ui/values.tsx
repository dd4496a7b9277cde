// Renders arbitrary JSON values from a run, an action or a model.

import { capitalize, formatCount, formatDate, formatDateTime, formatTitle, humanizeName } from "./format";

export const isRecord = (value: unknown): value is Record<string, unknown> =>
  typeof value === "object" && value !== null && !Array.isArray(value);

const MAX_ITEMS = 50;

function formatScalar(value: unknown): string | undefined {
  if (value === null || value === undefined) return "none";
  if (typeof value === "boolean") return value ? "yes" : "no";
  if (typeof value === "number") return String(value);
  if (typeof value === "string") {
    if (!/^\d{4}-\d\d-\d\d(T[\d:.]+Z)?$/.test(value) || Number.isNaN(Date.parse(value))) return value;
    return value.includes("T") ? formatDateTime(value) : formatDate(value);
  }
  if (isRecord(value) && Object.keys(value).sort().join() === "amount,currency")
    return `${value.amount} ${value.currency}`;
  return Object.keys(value).length === 0 ? "none" : undefined;
}

/** Formats `value` on one line. A record is summarized by its identifying fields, or else its first three. */
export function summarizeValue(value: unknown): string {
  const text = formatScalar(value);
  if (text !== undefined) return text;
  if (Array.isArray(value))
    return value.length <= 5 && !value.some(isRecord)
      ? value.map(summarizeValue).join(", ")
      : formatCount(value.length, "item");
  const fields = Object.entries(value as object).filter(([, field]) => field !== null);
  const identifyingFields = fields.filter(
    ([name, field]) => typeof field === "string" && /^(id|name|title|item|label)$/.test(name),
  );
  if (identifyingFields.length) return identifyingFields.map(([, field]) => field).join(" · ");
  return fields
    .slice(0, 3)
    .map(([name, field]) => `${humanizeName(name)} ${summarizeValue(field)}`)
    .join(", ");
}

export function ValueView({ value }: { value: unknown }) {
  const isFlat =
    formatScalar(value) !== undefined || (Array.isArray(value) && value.length <= 5 && !value.some(isRecord));
  if (isFlat) return <bdi class="pre-wrap">{summarizeValue(value)}</bdi>;
  return (
    <details class="value">
      <summary>
        <bdi>{capitalize(summarizeValue(value))}</bdi>
      </summary>
      {Array.isArray(value) ? (
        <ol>
          {value.slice(0, MAX_ITEMS).map((item, index) => (
            <li key={index}>
              <ValueView value={item} />
            </li>
          ))}
          {value.length > MAX_ITEMS && <li class="muted">and {value.length - MAX_ITEMS} more</li>}
        </ol>
      ) : (
        <ValueList values={value as object} />
      )}
    </details>
  );
}

export function ValueList({
  values,
  formatName = formatTitle,
}: {
  values: object;
  formatName?: (name: string) => string;
}) {
  return (
    <dl class="values">
      {Object.entries(values).map(([name, value]) => (
        <div key={name}>
          <dt>{formatName(name)}</dt>
          <dd>
            <ValueView value={value} />
          </dd>
        </div>
      ))}
    </dl>
  );
}
