// Management of users and API tokens, and the audit log.

import { useState } from "preact/hooks";
import { type Api, api, unwrapResponse } from "../api/client";
import { usePagination, useQuery } from "../api/hooks";
import { buildHref, type Route } from "../shell/route";
import { useCurrentUser } from "../shell/session";
import { AsyncButton, CopyBox, Field, type FormValues, Pager, Tabs } from "../ui/controls";
import { Dialog, FormDialogButton } from "../ui/dialog";
import { formatDateTime } from "../ui/format";
import { Avatar, Badge, Card, EmptyState, Page, QueryBoundary, RelativeTime } from "../ui/layout";
import { getSelectedRights, RightBadges, RightsField } from "./rights";

export function UsersPage({ path: [tab = "people"] }: Route) {
  const tabs = Object.entries({ people: "People", tokens: "API tokens", log: "Activity log" });
  return (
    <Page title="Team" subtitle="Who can do what here, and what they have done.">
      <Tabs
        label="Team"
        tabs={tabs.map(([name, title]) => ({ title, href: buildHref("team", name), isCurrent: name === tab }))}
      />
      {tab === "tokens" ? <TokenList /> : tab === "log" ? <AuditLog /> : <UserList />}
    </Page>
  );
}

function UserList() {
  const currentUser = useCurrentUser();
  const usersQuery = useQuery(() => unwrapResponse(api.GET("/v1/users")));
  const [invitation, setInvitation] = useState<{ name: string; path: string } | undefined>(undefined);
  const addUser = async (formValues: FormValues) => {
    const name = formValues.getText("name");
    setInvitation({
      name,
      ...(await unwrapResponse(api.POST("/v1/users", { body: { name, rights: getSelectedRights(formValues) } }))),
    });
    await usersQuery.reload();
  };
  const renderRow = ({ name, rights, has_password }: Api["User"]) => {
    const params = { path: { name } };
    const updateRights = async (formValues: FormValues) => {
      await unwrapResponse(api.PUT("/v1/users/{name}", { params, body: { rights: getSelectedRights(formValues) } }));
      if (name === currentUser.name) location.reload();
      else await usersQuery.reload();
    };
    const createSignInLink = async () =>
      setInvitation({ name, ...(await unwrapResponse(api.POST("/v1/users/{name}/link", { params }))) });
    return (
      <li key={name} class="list-item wrap">
        <Avatar name={name} />
        <div class="grow stack tight">
          <span class="row wrap">
            <strong>{name}</strong>
            {name === currentUser.name && <small>you</small>}
            {!has_password && <Badge tone="warning">Invited</Badge>}
          </span>
          <RightBadges rights={rights} />
        </div>
        <div class="row wrap">
          <FormDialogButton
            buttonText="Change access"
            buttonLabel={`Change access for ${name}`}
            title={`What ${name} can do`}
            submitLabel="Save"
            onSubmit={updateRights}
          >
            <RightsField rights={rights} />
          </FormDialogButton>
          <AsyncButton variant="ghost" label={`Sign-in link for ${name}`} action={createSignInLink}>
            Sign-in link
          </AsyncButton>
          <FormDialogButton
            buttonText="Remove"
            buttonVariant="ghost"
            buttonLabel={`Remove ${name}`}
            disabled={name === currentUser.name}
            title={`Remove ${name}?`}
            variant="danger"
            submitLabel="Remove"
            onSubmit={() => unwrapResponse(api.DELETE("/v1/users/{name}", { params })).then(usersQuery.reload)}
          >
            <p>They are signed out at once. What they did stays in the activity log.</p>
          </FormDialogButton>
        </div>
      </li>
    );
  };
  const addUserButton = (
    <FormDialogButton
      buttonText="Add a person"
      buttonVariant="primary"
      icon="plus"
      title="Add a person"
      submitLabel="Add"
      onSubmit={addUser}
    >
      <Field
        label="Name"
        name="name"
        required
        autocomplete="off"
        hint="They sign in with it, and it shows beside what they do."
      />
      <RightsField rights={["staff"]} />
    </FormDialogButton>
  );
  return (
    <Card
      title="People"
      subtitle="Each person sets their own password, by a link that you send them."
      actions={addUserButton}
    >
      <QueryBoundary query={usersQuery}>{(users) => <ul class="list">{users.map(renderRow)}</ul>}</QueryBoundary>
      {invitation && (
        <Dialog title={`Send this link to ${invitation.name}`} onClose={() => setInvitation(undefined)}>
          <p class="muted">It lets whoever has it set the password. It works once, within a day.</p>
          <CopyBox label="Sign-in link" text={location.origin + invitation.path} />
        </Dialog>
      )}
    </Card>
  );
}

function TokenList() {
  const tokensQuery = useQuery(() => unwrapResponse(api.GET("/v1/tokens")));
  const [secret, setSecret] = useState("");
  const createToken = async (formValues: FormValues) => {
    const body = { name: formValues.getText("name"), rights: getSelectedRights(formValues) };
    const { token } = await unwrapResponse(api.POST("/v1/tokens", { body }));
    setSecret(token);
    await tokensQuery.reload();
  };
  const renderRow = ({ name, rights, created_by, created_at }: Api["ApiToken"]) => (
    <li key={name} class="list-item wrap">
      <div class="grow stack tight">
        <span>
          <strong>{name}</strong>{" "}
          <small>
            made by {created_by}, <RelativeTime at={created_at} />
          </small>
        </span>
        <RightBadges rights={rights} />
      </div>
      <FormDialogButton
        buttonText="Revoke"
        buttonLabel={`Revoke ${name}`}
        title={`Revoke ${name}?`}
        variant="danger"
        submitLabel="Revoke"
        onSubmit={() =>
          unwrapResponse(api.DELETE("/v1/tokens/{name}", { params: { path: { name } } })).then(tokensQuery.reload)
        }
      >
        <p>Whatever uses this token stops working at once.</p>
      </FormDialogButton>
    </li>
  );
  const newTokenButton = (
    <FormDialogButton
      buttonText="New token"
      buttonVariant="primary"
      icon="plus"
      title="New API token"
      submitLabel="Create token"
      onSubmit={createToken}
    >
      <Field label="Name" name="name" required autocomplete="off" hint="What will use it, such as “helpdesk”." />
      <RightsField rights={[]} />
    </FormDialogButton>
  );
  return (
    <Card
      title="API tokens"
      subtitle={
        <>
          For your other systems. The API is described at <a href="/openapi.json">/openapi.json</a>.
        </>
      }
      actions={newTokenButton}
    >
      <QueryBoundary query={tokensQuery}>
        {(tokens) =>
          tokens.length ? (
            <ul class="list">{tokens.map(renderRow)}</ul>
          ) : (
            <EmptyState icon="key" title="No tokens yet">
              A token lets a program do what a person can do here.
            </EmptyState>
          )
        }
      </QueryBoundary>
      {secret && (
        <Dialog title="Copy the token now" onClose={() => setSecret("")}>
          <p class="muted">It will not be shown again.</p>
          <CopyBox label="Token" text={secret} />
        </Dialog>
      )}
    </Card>
  );
}

function AuditLog() {
  const pagination = usePagination<number>();
  const pageQuery = useQuery(
    () => unwrapResponse(api.GET("/v1/audit", { params: { query: { before: pagination.cursor } } })),
    String(pagination.cursor),
  );
  return (
    <Card title="Activity log" subtitle="Newest first. It holds nothing that a customer wrote.">
      <QueryBoundary query={pageQuery}>
        {({ entries, next }) => (
          <>
            <ol class="list">
              {entries.map(({ number, at, by: actor, did: action, to: target }) => (
                <li key={number} class="list-item wrap">
                  <span class="grow pre-wrap">
                    <strong>{actor}</strong> {action} {target !== actor && <code>{target}</code>}
                  </span>
                  <time dateTime={at}>{formatDateTime(at)}</time>
                </li>
              ))}
            </ol>
            <Pager pagination={pagination} nextCursor={next} />
          </>
        )}
      </QueryBoundary>
    </Card>
  );
}
