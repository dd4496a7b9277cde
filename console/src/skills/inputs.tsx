// Form fields for the typed inputs of an action or a skill. A record is selected from earlier action results.

import type { Api } from "../api/client";
import { Checkbox, Field, type FormValues, Select, TextField } from "../ui/controls";
import { formatTitle } from "../ui/format";
import { summarizeValue } from "../ui/values";

type Input = Api["SkillInput"];
type InputValues = Record<string, unknown>;

/** The available records, keyed by type name. */
export type RecordsByType = ReadonlyMap<string, unknown[]>;

const FIELD_PROPS_BY_TYPE: Record<string, { type?: string; hint?: string; inputMode?: "decimal" | "numeric" }> = {
  text: {},
  number: { inputMode: "decimal" },
  money: { inputMode: "decimal", hint: "An amount, such as 34.50" },
  "money in cents": { inputMode: "numeric", hint: "In cents: 3450 is 34.50" },
  date: { type: "date" },
  time: { type: "time" },
  datetime: { hint: "In the business’s time zone, such as 2026-03-02 14:30" },
  duration: { hint: "Such as 2 days" },
  email: { type: "email" },
  phone: { type: "tel" },
  secret: { type: "password" },
};

export const getItemType = (type: string): string => type.replace(/^list of /, "").replace(/\?$/, "");

const isList = (type: string): boolean => type.startsWith("list of ");
const toJson = (value: unknown): string => JSON.stringify(value);

/** The selectable values for an input of `type`, or undefined if it is free text. */
function getChoices(type: string, records: RecordsByType, defaultValue: unknown): unknown[] | undefined {
  const itemType = getItemType(type);
  if (itemType === "yes/no") return [true, false];
  if (itemType.startsWith("one of ")) return itemType.slice("one of ".length).split(", ");
  const candidates = [...[defaultValue ?? []].flat(), ...(records.get(itemType) ?? [])];
  if (itemType in FIELD_PROPS_BY_TYPE || !records.get(itemType)?.length) return undefined;
  return [...new Map(candidates.map((choice) => [toJson(choice), choice])).values()];
}

function InputField({
  input: { name, type },
  records,
  defaultValue,
  label = formatTitle(name),
}: {
  input: Input;
  records: RecordsByType;
  defaultValue: unknown;
  label?: string;
}) {
  const isRequired = !type.endsWith("?");
  const choices = getChoices(type, records, defaultValue);
  if (choices && isList(type)) {
    const selectedJson = [defaultValue ?? []].flat().map(toJson);
    return (
      <fieldset class="field">
        <legend>{label}</legend>
        {choices.map((choice) => (
          <Checkbox
            key={toJson(choice)}
            name={name}
            value={toJson(choice)}
            defaultChecked={selectedJson.includes(toJson(choice))}
            label={summarizeValue(choice)}
          />
        ))}
      </fieldset>
    );
  }
  if (choices) {
    const options = Object.fromEntries([
      ["", isRequired ? "Choose…" : "None"],
      ...choices.map((choice) => [toJson(choice), summarizeValue(choice)]),
    ]);
    return (
      <Select
        label={label}
        name={name}
        options={options}
        required={isRequired}
        defaultValue={defaultValue == null ? "" : toJson(defaultValue)}
      />
    );
  }
  const fieldProps = !isList(type) && FIELD_PROPS_BY_TYPE[getItemType(type)];
  if (fieldProps)
    return (
      <Field
        label={label}
        name={name}
        required={isRequired}
        autocomplete="off"
        defaultValue={String(defaultValue ?? "")}
        {...(fieldProps as object)}
      />
    );
  return (
    <TextField
      label={label}
      name={name}
      required={isRequired}
      defaultValue={defaultValue == null ? "" : JSON.stringify(defaultValue, null, 2)}
      hint={`This takes ${type.replace(/\?$/, "")}, written as JSON. In a conversation, run a look-up first and you can choose from what it finds.`}
    />
  );
}

export function InputFields({
  inputs,
  records,
  defaultValues = {},
  label,
}: {
  inputs: Input[];
  records: RecordsByType;
  defaultValues?: InputValues;
  label?: string;
}) {
  return (
    <>
      {inputs.map((input) => (
        <InputField
          key={input.name}
          input={input}
          records={records}
          defaultValue={defaultValues[input.name]}
          label={label}
        />
      ))}
    </>
  );
}

export function parseInputs(inputs: Input[], records: RecordsByType, { getText, getAll }: FormValues): InputValues {
  const parseInput = ({ name, type }: Input): unknown => {
    if (isList(type) && getChoices(type, records, undefined)) return getAll(name).map((choice) => JSON.parse(choice));
    if (getText(name) === "") return null;
    if (!isList(type) && getItemType(type) in FIELD_PROPS_BY_TYPE) return getText(name);
    try {
      return JSON.parse(getText(name));
    } catch {
      throw new Error(`${formatTitle(name)} is not valid JSON.`);
    }
  };
  return Object.fromEntries(inputs.map((input) => [input.name, parseInput(input)]));
}
