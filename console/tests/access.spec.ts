import { clickAndConfirm, expect, getButton, getEditor, PASSWORD, test } from "./fixtures";

test("the root redirects to sign-in, a sign-in link is single-use, and a wrong password is rejected", async ({
  workspace,
}) => {
  const page = await workspace.openAnonymousPage(workspace.server.link);
  await expect(page.getByText("This link no longer works")).toBeVisible();
  await page.goto(workspace.server.origin);
  await page.getByLabel("Name").fill("Owner");
  await page.getByLabel("Password").fill("not the password");
  await page.keyboard.press("Enter");
  await expect(page.getByRole("alert")).toBeVisible();
  await page.getByLabel("Password").fill(PASSWORD);
  await page.keyboard.press("Enter");
  await page.getByRole("link", { name: "Owner" }).click();
  await getButton(page, "Sign out").click();
  await expect(page.getByRole("heading", { name: "Sign in" })).toBeVisible();
});

test("a new user is restricted to their rights, and the audit log records the actor", async ({ page, workspace }) => {
  await workspace.openRoute(page, "team");
  await getButton(page, "Add a person").click();
  await page.getByLabel("Name").fill("Agent");
  await getButton(page, "Add").click();
  const agent = await workspace.openAnonymousPage(
    await page.getByRole("textbox", { name: "Sign-in link" }).inputValue(),
  );
  await page.keyboard.press("Escape");
  await agent.getByLabel("Password").fill(PASSWORD);
  await agent.keyboard.press("Enter");
  await expect(agent.getByRole("heading", { name: "Inbox" })).toBeVisible();
  await workspace.openRoute(agent, "procedures");
  await expect(agent.getByText("You don’t have access to this page")).toBeVisible();

  await clickAndConfirm(page, "Remove Agent", "Remove");
  await expect(agent.getByRole("dialog", { name: "Sign in again" })).toBeVisible();
  await page.getByRole("link", { name: "API tokens" }).click();
  await getButton(page, "New token").click();
  await page.getByLabel("Name").fill("helpdesk");
  await getButton(page, "Create token").click();
  const token = await page.getByRole("textbox", { name: "Token" }).inputValue();
  expect(await workspace.callApi("GET", "/v1/me", undefined, token)).toMatchObject({ rights: [] });
  await workspace.openRoute(page, "team/log");
  await expect(page.getByText("Owner removed a user")).toContainText("Agent");
});

test("an editor cannot publish, and a publisher cannot edit", async ({ workspace }) => {
  const author = await workspace.signInNewUser("Author", ["edit"]);
  const publisher = await workspace.signInNewUser("Publisher", ["publish"]);
  await workspace.openRoute(author, "procedures/refund/publish");
  await expect(author.getByRole("heading", { name: "Nothing to publish" })).toBeVisible();
  await expect(getButton(author, "Publish")).toHaveCount(0);
  await workspace.openRoute(publisher, "procedures/refund");
  await getEditor(publisher).click();
  await publisher.keyboard.type("zzz");
  await expect(getEditor(publisher)).not.toContainText("zzz");
});

test("a handoff can be claimed and answered with only the keyboard", async ({ page, workspace }) => {
  const customer = workspace.createCustomer("Keys");
  await customer.sendMessages("refund", "Carbon wheelset");
  const pressTabUntilFocused = async (target: ReturnType<typeof getButton>) => {
    await expect(target).toBeVisible();
    for (
      let pressCount = 0;
      pressCount < 40 && !(await target.evaluate((element) => element === document.activeElement));
      pressCount++
    )
      await page.keyboard.press("Tab");
    await expect(target).toBeFocused();
  };
  for (const target of [
    page.getByRole("link", { name: /^Inbox/ }),
    page.getByRole("link", { name: /Keys/ }),
    getButton(page, "Claim"),
  ]) {
    await pressTabUntilFocused(target);
    await page.keyboard.press("Enter");
  }
  await expect(page.getByText("With you")).toBeVisible();
  await expect(page.getByLabel("Reply")).toBeFocused();
  await page.keyboard.type("On it.\n");
  await expect.poll(customer.collectReplies).toBe("On it.");

  await workspace.openRoute(page, "procedures/refund");
  await pressTabUntilFocused(getEditor(page));
  await pressTabUntilFocused(getButton(page, "Start"));
});
