// The API's enums are externally tagged: a variant is its name, or an object with its name as the only key.

export type Variant<T> = T extends string
  ? { kind: T; data: undefined }
  : { [K in keyof T]: { kind: K; data: T[K] } }[keyof T];

export function parseVariant<T extends string | object>(value: T): Variant<T> {
  if (typeof value === "string") return { kind: value, data: undefined } as Variant<T>;
  const [kind, data] = Object.entries(value)[0] ?? [];
  return { kind, data } as Variant<T>;
}

/** Returns the payloads of the `values` whose variant is `kind`. */
export function filterVariants<T extends string | object, K extends Variant<T>["kind"]>(values: readonly T[], kind: K) {
  return values
    .map(parseVariant)
    .flatMap((variant) => (variant.kind === kind ? [variant.data as Extract<Variant<T>, { kind: K }>["data"]] : []));
}
