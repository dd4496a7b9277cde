// The sign-in page, and the page that sets a password from a sign-in link.

import type { ComponentChildren } from "preact";
import { api, hasErrorStatus, unwrapResponse } from "../api/client";
import { useQuery } from "../api/hooks";
import { Field, Form, type FormValues } from "../ui/controls";
import { QueryBoundary, useTitle } from "../ui/layout";
import { buildHref } from "./route";

interface AuthProps {
  onDone: () => Promise<void>;
}

function AuthLayout({ title, subtitle, children }: { title: string; subtitle: string; children: ComponentChildren }) {
  useTitle(title);
  return (
    <main class="auth-layout">
      <p class="brand">
        <img src="icon.svg" alt="" />
        <strong>Tramline</strong>
      </p>
      <div class="card">
        <h1>{title}</h1>
        <p class="muted">{subtitle}</p>
        {children}
      </div>
    </main>
  );
}

export function SignInForm({ name, onDone }: AuthProps & { name?: string }) {
  const signIn = async ({ getText }: FormValues) => {
    await unwrapResponse(api.POST("/v1/sign-in", { body: { name: getText("name"), password: getText("password") } }));
    await onDone();
  };
  return (
    <Form submitLabel="Sign in" onSubmit={signIn}>
      <Field label="Name" name="name" defaultValue={name} autocomplete="username" required autofocus={!name} />
      <Field
        label="Password"
        name="password"
        type="password"
        autocomplete="current-password"
        required
        autofocus={!!name}
      />
    </Form>
  );
}

export function SignInPage({ onDone }: AuthProps) {
  return (
    <AuthLayout
      title="Sign in"
      subtitle="Write, try and publish your procedures, and answer the customers who need a person."
    >
      <SignInForm onDone={onDone} />
      <small>No password, or forgotten it? Whoever manages your team can send you a sign-in link.</small>
    </AuthLayout>
  );
}

export function NewPasswordField({ label }: { label: string }) {
  return (
    <Field
      label={label}
      name="password"
      type="password"
      autocomplete="new-password"
      minLength={10}
      required
      hint="At least 10 characters. A few words together work well."
    />
  );
}

export function SetPasswordPage({ token, onDone }: AuthProps & { token: string }) {
  const invitationQuery = useQuery(() =>
    unwrapResponse(api.POST("/v1/welcome/inspect", { body: { token } })).catch((error: unknown) => {
      if (hasErrorStatus(error, 410)) return null;
      throw error;
    }),
  );
  const setPassword = async ({ getText }: FormValues) => {
    await unwrapResponse(
      api.POST("/v1/welcome", { body: { token, name: getText("name"), password: getText("password") } }),
    );
    await onDone();
  };
  return (
    <QueryBoundary query={invitationQuery}>
      {(invitation) =>
        invitation ? (
          <AuthLayout
            title={invitation.name ? `Welcome, ${invitation.name}` : "Welcome to Tramline"}
            subtitle={
              invitation.name
                ? "Choose a password to sign in with."
                : "Make the first account. You can add your team afterwards."
            }
          >
            <Form submitLabel={invitation.name ? "Set password" : "Create account"} onSubmit={setPassword}>
              <Field
                label="Name"
                name="name"
                autocomplete="username"
                required
                autofocus={!invitation.name}
                defaultValue={invitation.name ?? ""}
                readOnly={!!invitation.name}
              />
              <NewPasswordField label="Password" />
            </Form>
          </AuthLayout>
        ) : (
          <AuthLayout
            title="This link no longer works"
            subtitle="A sign-in link works once, within a day. Ask for a new one, or sign in with your password."
          >
            <a class="button primary" href={buildHref()}>
              Go to sign in
            </a>
          </AuthLayout>
        )
      }
    </QueryBoundary>
  );
}
