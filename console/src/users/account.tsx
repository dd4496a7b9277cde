// The current user's account page.

import { api, unwrapResponse } from "../api/client";
import { useCurrentUser } from "../shell/session";
import { NewPasswordField } from "../shell/sign-in";
import { AsyncButton, Field, type FormValues } from "../ui/controls";
import { FormDialogButton } from "../ui/dialog";
import { Card, Notice, Page } from "../ui/layout";
import { showToast } from "../ui/toast";
import { RIGHTS } from "./rights";

async function signOut() {
  await unwrapResponse(api.POST("/v1/sign-out"));
  location.assign(location.pathname);
}

async function changePassword({ getText }: FormValues) {
  await unwrapResponse(api.PUT("/v1/me/password", { body: { current: getText("current"), new: getText("password") } }));
  showToast("Your password is changed.");
}

export function AccountPage() {
  const currentUser = useCurrentUser();
  const changePasswordButton = (
    <FormDialogButton
      buttonText="Change password"
      title="Change your password"
      submitLabel="Change password"
      onSubmit={changePassword}
    >
      <Field label="Current password" name="current" type="password" autocomplete="current-password" required />
      <NewPasswordField label="New password" />
    </FormDialogButton>
  );
  return (
    <Page
      title={currentUser.name}
      subtitle={`Your account at ${currentUser.business}.`}
      actions={<AsyncButton action={signOut}>Sign out</AsyncButton>}
    >
      <Card title="What you can do">
        {currentUser.rights.length === 0 && (
          <Notice>Nothing yet. Whoever manages your team can give you access.</Notice>
        )}
        <ul class="stack tight">
          {currentUser.rights.map((right) => (
            <li key={right}>
              <strong>{RIGHTS[right].title}.</strong> <span class="muted">{RIGHTS[right].description}</span>
            </li>
          ))}
        </ul>
      </Card>
      <Card title="Password" subtitle="Changing it signs you out everywhere else." actions={changePasswordButton} />
      <small>
        <a href="licenses.txt">Open-source licences</a>
      </small>
    </Page>
  );
}
