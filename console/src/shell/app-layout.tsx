// The navigation sidebar and the page for the current route.

import type { ComponentChildren, ComponentType } from "preact";
import { useErrorBoundary, useRef } from "preact/hooks";
import type { Api } from "../api/client";
import { ConversationsPage } from "../conversations/conversations";
import { InboxPage } from "../inbox/inbox";
import { QueueContext, useQueuePolling } from "../inbox/queue-polling";
import { ProceduresPage } from "../procedures/procedures";
import { useWaitingRunCount } from "../skills/open-runs";
import { SkillsPage } from "../skills/skills";
import { StatsPage } from "../stats/stats";
import { Button, CountBadge } from "../ui/controls";
import { Icon, type IconName } from "../ui/icon";
import { Avatar, EmptyState } from "../ui/layout";
import { AccountPage } from "../users/account";
import { UsersPage } from "../users/users";
import { buildHref, type Route } from "./route";
import { useCurrentUser, useHasRight } from "./session";

interface Section {
  name: string;
  title: string;
  icon: IconName;
  /** The user needs at least one of these rights. */
  rights: Api["Right"][];
  Page: ComponentType<Route>;
}

const SECTIONS: Section[] = [
  { name: "procedures", title: "Procedures", icon: "document", rights: ["edit", "publish"], Page: ProceduresPage },
  { name: "inbox", title: "Inbox", icon: "inbox", rights: ["staff"], Page: InboxPage },
  { name: "conversations", title: "Conversations", icon: "chat", rights: ["staff"], Page: ConversationsPage },
  { name: "skills", title: "Skills", icon: "ladder", rights: ["staff"], Page: SkillsPage },
  { name: "insight", title: "Insight", icon: "chart", rights: ["edit", "publish", "staff"], Page: StatsPage },
  { name: "team", title: "Team", icon: "people", rights: ["manage"], Page: UsersPage },
];

export function AppLayout({ route }: { route: Route }) {
  const currentUser = useCurrentUser();
  const mainRef = useRef<HTMLElement>(null);
  const queueState = useQueuePolling(useHasRight("staff"));
  const badgeCounts: Record<string, number> = {
    inbox: queueState.total,
    skills: useWaitingRunCount(useHasRight("staff")),
  };
  const allowedSections = SECTIONS.filter(({ rights }) => rights.some((right) => currentUser.rights.includes(right)));
  const [name = allowedSections[0]?.name ?? "account", ...path] = route.path;
  const Page = name === "account" ? AccountPage : allowedSections.find((section) => section.name === name)?.Page;
  const getAriaCurrent = (section: string) => (section === name ? "page" : undefined);

  return (
    <div class="app-layout">
      <nav class="sidebar" aria-label="Console">
        <button type="button" class="button primary skip-link" onClick={() => mainRef.current?.focus()}>
          Skip to the page
        </button>
        <p class="brand">
          <img src="icon.svg" alt="" />
          <span class="grow">
            <strong>Tramline</strong>
            <small class="truncate">{currentUser.business}</small>
          </span>
        </p>
        {allowedSections.map((section) => (
          <a
            key={section.name}
            href={buildHref(section.name)}
            aria-current={getAriaCurrent(section.name)}
            title={section.title}
          >
            <Icon name={section.icon} />
            <span class="sidebar-label">{section.title}</span>
            <CountBadge count={badgeCounts[section.name]} />
          </a>
        ))}
        <a
          class="sidebar-account"
          href={buildHref("account")}
          aria-current={getAriaCurrent("account")}
          title="Your account"
        >
          <Avatar name={currentUser.name} />
          <span class="sidebar-label truncate">{currentUser.name}</span>
        </a>
      </nav>
      <main ref={mainRef} tabIndex={-1}>
        <QueueContext.Provider value={queueState}>
          <PageErrorBoundary key={name}>
            {Page ? (
              <Page path={path} query={route.query} />
            ) : (
              <UnavailablePage isForbidden={SECTIONS.some((section) => section.name === name)} />
            )}
          </PageErrorBoundary>
        </QueueContext.Provider>
      </main>
    </div>
  );
}

function UnavailablePage({ isForbidden }: { isForbidden: boolean }) {
  const homeLink = (
    <a class="button secondary" href={buildHref()}>
      Go to the start
    </a>
  );
  return isForbidden ? (
    <EmptyState icon="key" title="You don’t have access to this page" action={homeLink}>
      Whoever manages your team can give it to you.
    </EmptyState>
  ) : (
    <EmptyState icon="search" title="There is no such page" action={homeLink} />
  );
}

/** Contains a page's render error, so that the rest of the console stays usable. */
function PageErrorBoundary({ children }: { children: ComponentChildren }) {
  const [error] = useErrorBoundary(reportError);
  if (!error) return children;
  return (
    <EmptyState
      icon="warning"
      title="This page could not be shown"
      action={<Button onClick={() => location.reload()}>Reload</Button>}
    />
  );
}
