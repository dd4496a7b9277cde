// The root component: renders the set-password page, the sign-in page or the console.

import "./shell.css";
import { useState } from "preact/hooks";
import { api, hasErrorStatus, SESSION_ENDED_EVENT, unwrapResponse } from "../api/client";
import { useQuery, useWindowEvent } from "../api/hooks";
import { Dialog } from "../ui/dialog";
import { QueryBoundary } from "../ui/layout";
import { ToastRegion } from "../ui/toast";
import { AppLayout } from "./app-layout";
import { buildHref, replaceLocation, useRoute } from "./route";
import { SessionContext } from "./session";
import { SetPasswordPage, SignInForm, SignInPage } from "./sign-in";

const fetchCurrentUser = () =>
  unwrapResponse(api.GET("/v1/me")).catch((error: unknown) => {
    if (hasErrorStatus(error, 401)) return null;
    throw error;
  });

export function App() {
  const route = useRoute();
  const userQuery = useQuery(fetchCurrentUser);
  const [isSessionExpired, setIsSessionExpired] = useState(false);
  useWindowEvent(SESSION_ENDED_EVENT, () => setIsSessionExpired(!!userQuery.data));
  const handleSignedIn = () => userQuery.reload().then(() => setIsSessionExpired(false));

  if (route.path[0] === "welcome") {
    const token = route.query.get("token") ?? "";
    return (
      <SetPasswordPage
        key={token}
        token={token}
        onDone={() => handleSignedIn().then(() => replaceLocation(buildHref()))}
      />
    );
  }
  return (
    <QueryBoundary query={userQuery}>
      {(user) =>
        user ? (
          <SessionContext.Provider value={user}>
            <AppLayout route={route} />
            {isSessionExpired && (
              <Dialog title="Sign in again">
                <p class="muted">You were signed out. What you were doing is still here.</p>
                <SignInForm name={user.name} onDone={handleSignedIn} />
              </Dialog>
            )}
            <ToastRegion />
          </SessionContext.Provider>
        ) : (
          <SignInPage onDone={handleSignedIn} />
        )
      }
    </QueryBoundary>
  );
}
