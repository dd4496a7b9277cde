// A conversation list beside the selected conversation. Shared by the inbox and search pages.

import "./split-view.css";
import type { ComponentChildren } from "preact";
import type { Api } from "../api/client";
import { Avatar, Badge, EmptyState, RelativeTime } from "../ui/layout";
import { ConversationPane, getCustomerName } from "./conversation";

interface ConversationSplitViewProps {
  header: ComponentChildren;
  id?: string;
  backHref: string;
  onChanged?: () => unknown;
  children: ComponentChildren;
}

/** Moves focus to the previous or next list item on ArrowUp or ArrowDown. */
function handleArrowKey(event: KeyboardEvent): void {
  const item = (event.target as Element).closest("li");
  let sibling: Element | null | undefined;
  if (event.key === "ArrowDown") sibling = item?.nextElementSibling;
  if (event.key === "ArrowUp") sibling = item?.previousElementSibling;
  const link = sibling?.querySelector("a");
  if (!link) return;
  event.preventDefault();
  link.focus();
}

export function ConversationSplitView({ header, id, backHref, onChanged, children }: ConversationSplitViewProps) {
  return (
    <div class={`split-view ${id ? "open" : ""}`}>
      <div class="split-view-list">
        <header>{header}</header>
        <div class="split-view-scroll">{children}</div>
      </div>
      {id ? (
        <ConversationPane key={id} id={id} backHref={backHref} onChanged={onChanged} />
      ) : (
        <EmptyState icon="chat" title="No conversation is open">
          Choose one to read it, answer it, and see why each reply was sent.
        </EmptyState>
      )}
    </div>
  );
}

export function ConversationListItem({
  conversation,
  href,
  isOpen,
  at,
  previewText,
}: {
  conversation: Api["ConversationView"];
  href: string;
  isOpen: boolean;
  at: string;
  previewText?: string;
}) {
  const { handoff } = conversation;
  return (
    <li>
      <a class="list-item" href={href} aria-current={isOpen || undefined} onKeyDown={handleArrowKey}>
        <Avatar name={conversation.customer.name ?? ""} />
        <span class="grow">
          <span class="row">
            <strong class="grow truncate">
              <bdi>{getCustomerName(conversation)}</bdi>
            </strong>
            <RelativeTime at={at} />
          </span>
          <span class="row">
            <small class="grow truncate">
              <bdi>{previewText}</bdi>
            </small>
            {handoff &&
              (handoff.claimed_by ? (
                <Badge icon="person">{handoff.claimed_by}</Badge>
              ) : (
                <Badge tone="warning">Waiting</Badge>
              ))}
          </span>
        </span>
      </a>
    </li>
  );
}
