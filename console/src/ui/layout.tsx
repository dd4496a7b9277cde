// Layout components, and their loading, empty and error states.

import type { ComponentChildren } from "preact";
import { useEffect } from "preact/hooks";
import type { QueryState } from "../api/hooks";
import { formatDateTime, formatRelativeTime } from "./format";
import { Icon, type IconName } from "./icon";

export type Tone = "neutral" | "success" | "warning" | "error" | "info" | "model";

interface ChildrenProps {
  children?: ComponentChildren;
}

export function useTitle(title: string): void {
  useEffect(() => {
    document.title = `${title} · Tramline`;
  }, [title]);
}

export function BackLink({ href, label }: { href: string; label: string }) {
  return (
    <a class="button ghost icon-only back" href={href} aria-label={label} title={label}>
      <Icon name="back" />
    </a>
  );
}

export function Page({
  title,
  subtitle,
  backLink,
  actions,
  children,
}: ChildrenProps & {
  title: string;
  subtitle?: ComponentChildren;
  backLink?: ComponentChildren;
  actions?: ComponentChildren;
}) {
  useTitle(title);
  return (
    <div class="page">
      <header class="page-header">
        {backLink}
        <div class="grow">
          <h1>{title}</h1>
          {subtitle && <p class="muted">{subtitle}</p>}
        </div>
        {actions && <div class="row wrap">{actions}</div>}
      </header>
      {children}
    </div>
  );
}

export function Card({
  title,
  subtitle,
  actions,
  children,
}: ChildrenProps & { title: string; subtitle?: ComponentChildren; actions?: ComponentChildren }) {
  return (
    <section class="card" aria-label={title}>
      <header class="row wrap">
        <div class="grow">
          <h2>{title}</h2>
          {subtitle && <p class="muted">{subtitle}</p>}
        </div>
        {actions}
      </header>
      {children}
    </section>
  );
}

export function Badge({ tone = "neutral", icon, children }: ChildrenProps & { tone?: Tone; icon?: IconName }) {
  return (
    <span class={`badge ${tone}`}>
      {icon && <Icon name={icon} />}
      {children}
    </span>
  );
}

const NOTICE_ICONS: Record<Tone, IconName> = {
  neutral: "info",
  info: "info",
  success: "done",
  warning: "warning",
  error: "warning",
  model: "spark",
};

export function Notice({
  tone = "info",
  actions,
  children,
}: ChildrenProps & { tone?: Tone; actions?: ComponentChildren }) {
  return (
    <div class={`notice ${tone}`} role={tone === "error" ? "alert" : undefined}>
      <Icon name={NOTICE_ICONS[tone]} />
      <div class="grow">{children}</div>
      {actions && <div class="row wrap">{actions}</div>}
    </div>
  );
}

export function EmptyState({
  icon,
  title,
  action,
  children,
}: ChildrenProps & { icon: IconName; title: string; action?: ComponentChildren }) {
  return (
    <div class="empty-state">
      <span class="empty-state-icon">
        <Icon name={icon} />
      </span>
      <strong>{title}</strong>
      {children && <p class="muted">{children}</p>}
      {action}
    </div>
  );
}

/** Renders the query's data, a skeleton while it loads, and its error with a retry button. */
export function QueryBoundary<T>({
  query,
  children,
}: {
  query: QueryState<T>;
  children: (data: T) => ComponentChildren;
}) {
  const retryButton = (
    <button type="button" class="button secondary" onClick={query.reload}>
      Try again
    </button>
  );
  return (
    <>
      {query.error && (
        <Notice tone="error" actions={retryButton}>
          {query.error}
        </Notice>
      )}
      {query.data !== undefined && children(query.data)}
      {query.data === undefined && !query.error && (
        <div class="skeleton" role="status" aria-label="Loading">
          <i />
          <i />
          <i />
        </div>
      )}
    </>
  );
}

export function RelativeTime({ at }: { at: string }) {
  return (
    <time dateTime={at} title={formatDateTime(at)}>
      {formatRelativeTime(at)}
    </time>
  );
}

const AVATAR_TONES: Tone[] = ["success", "info", "model", "warning"];

export function Avatar({ name }: { name: string }) {
  const initials = (name.match(/(?<!\S)\p{L}/gu) ?? []).slice(0, 2).join("").toUpperCase();
  const tone =
    AVATAR_TONES[[...name].reduce((sum, character) => sum + character.charCodeAt(0), 0) % AVATAR_TONES.length];
  return (
    <span class={`avatar ${tone}`} aria-hidden="true">
      {initials || <Icon name="person" />}
    </span>
  );
}

/** Renders the backtick-delimited spans of a compiler message as `<code>`. */
export function InlineCodeText({ text }: { text: string }) {
  return <>{text.split("`").map((part, index) => (index % 2 ? <code key={part}>{part}</code> : part))}</>;
}
