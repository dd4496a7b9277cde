// Buttons, fields, tabs and forms.

import type { ComponentChildren, ComponentProps } from "preact";
import { useId, useRef } from "preact/hooks";
import { type PaginationState, useMutation } from "../api/hooks";
import { Icon, type IconName } from "./icon";
import { Notice } from "./layout";
import { showToast } from "./toast";

export type ButtonVariant = "primary" | "secondary" | "ghost" | "danger";

interface ButtonProps {
  variant?: ButtonVariant;
  icon?: IconName;
  /** The accessible name. Required for an icon-only button. */
  label?: string;
  isBusy?: boolean;
  disabled?: boolean;
  isSubmit?: boolean;
  onClick?: () => unknown;
  children?: ComponentChildren;
}

export function Button({ variant = "secondary", icon, label, isBusy, isSubmit, children, ...rest }: ButtonProps) {
  return (
    <button
      type={isSubmit ? "submit" : "button"}
      class={`button ${variant} ${children ? "" : "icon-only"}`}
      aria-label={label}
      title={children ? undefined : label}
      aria-busy={isBusy}
      {...rest}
    >
      {isBusy ? <span class="spinner" /> : icon && <Icon name={icon} />}
      {children}
    </button>
  );
}

/** Shows a spinner while `action` is pending, and a toast if it rejects. */
export function AsyncButton({ action, ...rest }: ButtonProps & { action: () => Promise<unknown> }) {
  const mutation = useMutation();
  return <Button {...rest} isBusy={mutation.isBusy} onClick={() => mutation.run(action)} />;
}

export function Field({ label, hint, ...inputProps }: { label: string; hint?: string } & ComponentProps<"input">) {
  const id = useId();
  return (
    <div class="field">
      <label for={id}>{label}</label>
      <input id={id} aria-describedby={hint && `${id}-hint`} {...inputProps} />
      {hint && <small id={`${id}-hint`}>{hint}</small>}
    </div>
  );
}

export function Checkbox({
  label,
  hint,
  ...inputProps
}: {
  label: ComponentChildren;
  hint?: ComponentChildren;
  name?: string;
  value?: string;
  checked?: boolean;
  defaultChecked?: boolean;
  onChange?: () => void;
}) {
  return (
    <label class="checkbox">
      <input type="checkbox" {...inputProps} />
      <span>
        {label}
        {hint && <small>{hint}</small>}
      </span>
    </label>
  );
}

export interface FormValues {
  getText: (name: string) => string;
  getAll: (name: string) => string[];
}

export interface FormProps {
  submitLabel: string;
  variant?: ButtonVariant;
  onSubmit: (formValues: FormValues) => Promise<unknown>;
  onCancel?: () => void;
  /** Rendered before the cancel and submit buttons. */
  extraButtons?: ComponentChildren;
  children?: ComponentChildren;
}

/** Shows a submission error above the buttons and preserves the field values. */
export function Form({ submitLabel, variant = "primary", onSubmit, onCancel, extraButtons, children }: FormProps) {
  const { isBusy, error, run } = useMutation("inline");
  return (
    <form
      class="stack"
      onSubmit={(event) => {
        event.preventDefault();
        const formData = new FormData(event.currentTarget);
        void run(() =>
          onSubmit({
            getText: (name) => String(formData.get(name) ?? ""),
            getAll: (name) => formData.getAll(name).map(String),
          }),
        );
      }}
    >
      {children}
      {error && <Notice tone="error">{error}</Notice>}
      <div class="buttons">
        {extraButtons}
        {onCancel && <Button onClick={onCancel}>Cancel</Button>}
        <Button isSubmit variant={variant} isBusy={isBusy}>
          {submitLabel}
        </Button>
      </div>
    </form>
  );
}

export const CountBadge = ({ count }: { count?: number }) =>
  count ? <span class="count-badge">{count > 99 ? "99+" : count}</span> : null;

export interface Tab {
  title: string;
  href: string;
  isCurrent: boolean;
  count?: number;
}

export function Tabs({ label, tabs }: { label: string; tabs: Tab[] }) {
  return (
    <nav class="tabs" aria-label={label}>
      {tabs.map(({ title, href, isCurrent, count }) => (
        <a key={href} href={href} aria-current={isCurrent ? "page" : undefined}>
          {title}
          <CountBadge count={count} />
        </a>
      ))}
    </nav>
  );
}

export function SegmentedControl<T extends string>({
  label,
  options,
  value,
  onChange,
}: {
  label: string;
  options: Record<T, string>;
  value: T;
  onChange: (value: T) => void;
}) {
  return (
    <fieldset class="segmented-control" aria-label={label}>
      {(Object.entries(options) as [T, string][]).map(([option, title]) => (
        <button key={option} type="button" aria-pressed={option === value} onClick={() => onChange(option)}>
          {title}
        </button>
      ))}
    </fieldset>
  );
}

export function SearchBox({
  label,
  value,
  onInput,
}: {
  label: string;
  value: string;
  onInput: (text: string) => void;
}) {
  return (
    <label class="search">
      <Icon name="search" />
      <input
        type="search"
        aria-label={label}
        placeholder={label}
        value={value}
        onInput={(event) => onInput(event.currentTarget.value)}
      />
    </label>
  );
}

export function Pager<Cursor>({
  pagination,
  nextCursor,
}: {
  pagination: PaginationState<Cursor>;
  nextCursor?: Cursor | null;
}) {
  if (pagination.pageNumber === 1 && nextCursor == null) return null;
  return (
    <nav class="pager" aria-label="Pages">
      <Button
        icon="back"
        label="Previous page"
        disabled={pagination.pageNumber === 1}
        onClick={pagination.goToPrevious}
      />
      <span>Page {pagination.pageNumber}</span>
      <Button
        icon="forward"
        label="Next page"
        disabled={nextCursor == null}
        onClick={() => nextCursor != null && pagination.goToNext(nextCursor)}
      />
    </nav>
  );
}

export function CopyBox({ label, text }: { label: string; text: string }) {
  const copyText = async () => {
    await navigator.clipboard.writeText(text);
    showToast("Copied.");
  };
  return (
    <div class="row">
      <input class="grow" readOnly aria-label={label} value={text} onFocus={(event) => event.currentTarget.select()} />
      {isSecureContext && (
        <AsyncButton icon="copy" action={copyText}>
          Copy
        </AsyncButton>
      )}
    </div>
  );
}

export function downloadFile(fileName: string, text: string): void {
  const href = URL.createObjectURL(new Blob([text], { type: "application/octet-stream" }));
  Object.assign(document.createElement("a"), { href, download: fileName }).click();
  URL.revokeObjectURL(href);
}

export function TextField({
  label,
  hint,
  ...textareaProps
}: { label: string; hint?: string } & ComponentProps<"textarea">) {
  const id = useId();
  return (
    <div class="field">
      <label for={id}>{label}</label>
      <textarea id={id} rows={4} aria-describedby={hint && `${id}-hint`} {...textareaProps} />
      {hint && <small id={`${id}-hint`}>{hint}</small>}
    </div>
  );
}

export function Select({
  label,
  options,
  ...selectProps
}: { label: string; options: Record<string, string> } & ComponentProps<"select">) {
  const id = useId();
  return (
    <div class="field">
      <label for={id}>{label}</label>
      <select id={id} {...selectProps}>
        {Object.entries(options).map(([value, title]) => (
          <option key={value} value={value} selected={value === (selectProps.value ?? selectProps.defaultValue)}>
            {title}
          </option>
        ))}
      </select>
    </div>
  );
}

/** Opens a file picker and passes the parsed JSON of each selected file to `onRead`. */
export function FileButton({
  multiple,
  onRead,
  children,
}: {
  multiple?: boolean;
  onRead: (contents: unknown[]) => unknown;
  children: ComponentChildren;
}) {
  const fileInputRef = useRef<HTMLInputElement>(null);
  const { isBusy, run } = useMutation();
  const parseJsonFile = async (file: File): Promise<unknown> =>
    new Response(file).json().catch(() => Promise.reject(new Error(`${file.name} is not a JSON file.`)));
  const handleChange = ({ currentTarget: input }: { currentTarget: HTMLInputElement }) => {
    const files = [...(input.files ?? [])];
    input.value = "";
    if (files.length === 0) return;
    void run(async () => onRead(await Promise.all(files.map(parseJsonFile))));
  };
  return (
    <>
      <Button icon="upload" isBusy={isBusy} onClick={() => fileInputRef.current?.click()}>
        {children}
      </Button>
      <input ref={fileInputRef} hidden type="file" accept=".json" multiple={multiple} onChange={handleChange} />
    </>
  );
}
