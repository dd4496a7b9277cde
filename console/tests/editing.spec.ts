import { clickAndConfirm, expect, getButton, getEditor, moveCursorToLineEnd, test, waitUntilSaved } from "./fixtures";

test("a procedure is written with command and variable completion, run in a trial, and published", async ({
  page,
  workspace,
}) => {
  await getButton(page, "New procedure").click();
  await page.getByLabel("What does it do?").fill("Count my orders");
  await page.getByLabel("What might a customer say?").fill("how many orders");
  await page.keyboard.press("Enter");
  await getEditor(page).click();
  await page.keyboard.press("ControlOrMeta+a");
  await page.keyboard.insertText('# Count my orders\n\nPhrases: "how many orders"\n\n1. ');
  await page.keyboard.type("/read ord");
  await expect(page.getByRole("option", { name: /read orders/ })).toContainText("Needs phone");
  await page.getByRole("option", { name: /read orders/ }).click();
  await page.keyboard.type("customer.ph");
  await page.getByRole("option", { name: /@customer.phone/ }).click();
  await page.keyboard.press("End");
  await page.keyboard.press("Enter");
  await page.keyboard.type('"You have @ord');
  await expect(page.getByRole("option", { name: /^@orders\b/ }).first()).toContainText("list of order");
  await page.getByRole("option", { name: /@orders.count/ }).click();
  await page.keyboard.type(' orders."');
  await expect(getEditor(page)).toContainText('2. "You have @orders.count orders."');
  await expect(page.getByText("No problems")).toBeVisible();

  await getButton(page, "Start").click();
  await expect(page.getByRole("log")).toContainText("You have 5 orders.");
  expect(await workspace.createCustomer("Early").sendMessages("how many orders")).not.toContain("You have");
  await page.getByRole("link", { name: "Review and publish" }).click();
  await expect(page.locator("ins").last()).toContainText("You have");
  await expect(page.getByText(/tests pass|not pass/)).toBeVisible({ timeout: 90_000 });
  await clickAndConfirm(page, "Publish", /^Publish/);
  await expect(page.getByText("Published by Owner")).toBeVisible();
  await workspace.restartServer();
  expect(await workspace.createCustomer("Late").sendMessages("how many orders")).toBe("You have 5 orders.");
});

test("a diagnostic is underlined and fixed with one click, and tags show test kinds and model costs", async ({
  page,
  workspace,
}) => {
  await workspace.openRoute(page, "procedures/refund");
  const getLine = (text: string) => getEditor(page).locator(".cm-line", { hasText: text });
  await expect(getLine("is over 500").locator("[data-tag=Rule]")).toBeVisible();
  await expect(getLine("someone was hurt").locator("[data-tag=Judged]")).toBeVisible();
  await expect(getLine("someone was hurt").locator('[data-tag="Model call"]')).toBeVisible();
  await expect(getLine("/read orders").locator("[data-tag]")).toHaveCount(0);

  await moveCursorToLineEnd(page, "Your refund number");
  await page.keyboard.press("Enter");
  await page.keyboard.insertText('"😀 That was @order.totl."');
  await expect(getEditor(page).locator(".cm-lintRange-error")).toContainText(["totl"]);
  await expect(getButton(page, "Start")).toBeDisabled();
  await getButton(page, /^Change to/).click();
  await expect(getEditor(page)).toContainText('12. "😀 That was @order.total."');
  await expect(page.getByText("No problems")).toBeVisible();
});

test("inserting a step renumbers the following steps and their /goto targets", async ({ page, workspace }) => {
  await workspace.callApi("POST", "/v1/procedures", {
    name: "loop",
    source: '1. "One"\n2. "Two"  /ask yes/no @again\n3. If @again is yes:\n     /goto step 2\n',
  });
  await workspace.openRoute(page, "procedures/loop");
  await moveCursorToLineEnd(page, '"One"');
  await page.keyboard.press("Enter");
  await page.keyboard.type('"Between"');
  await waitUntilSaved(page);
  const { source } = await workspace.callApi<{ source: string }>("GET", "/v1/procedures/loop");
  expect(source).toBe(
    '1. "One"\n2. "Between"\n3. "Two"  /ask yes/no @again\n4. If @again is yes:\n     /goto step 3\n',
  );
});

test("concurrent edits show a conflict dialog and can be merged", async ({ page, workspace }) => {
  const secondPage = await workspace.signInNewUser("Second", ["edit"]);
  await workspace.openRoute(page, "procedures/refund");
  await workspace.openRoute(secondPage, "procedures/refund");
  await expect(getEditor(secondPage)).toBeVisible();
  await secondPage.context().setOffline(true);
  await moveCursorToLineEnd(secondPage, "Your refund number");
  await secondPage.keyboard.insertText(' "From the second."');
  await expect(secondPage.getByText("Your latest changes are not saved")).toBeVisible();
  await moveCursorToLineEnd(page, "# Refund an order");
  await page.keyboard.insertText(" quickly");
  await waitUntilSaved(page);

  await secondPage.context().setOffline(false);
  await expect(secondPage.getByRole("dialog")).toContainText("Owner changed this while you were editing");
  await getButton(secondPage, "Keep both").click();
  for (const editorPage of [secondPage, page])
    await expect(getEditor(editorPage)).toContainText(/Refund an order quickly.*From the second/s);
});

test("unsaved text typed while the server is down survives a reload", async ({ page, workspace }) => {
  await workspace.openRoute(page, "procedures/contact");
  await moveCursorToLineEnd(page, "# Contact details");
  await workspace.restartServer(async () => {
    await page.keyboard.insertText(" kept");
    await expect(page.getByText("Your latest changes are not saved")).toBeVisible();
    await page.route("**/draft", (route) => route.abort());
  });
  page.once("dialog", (dialog) => dialog.accept());
  await page.reload();
  await expect(getEditor(page)).toContainText("Contact details kept");
  await page.unroute("**/draft");
  await waitUntilSaved(page);
  await clickAndConfirm(page, "Discard", "Discard the draft");
  await expect(getEditor(page)).not.toContainText("kept");
});

test("a stored phrasing can be replaced, and a replacement that omits a variable is rejected", async ({
  page,
  workspace,
}) => {
  expect(await workspace.createCustomer("One").sendMessages("track", "Brass bell")).toContain(
    "Right. We're still packing Brass bell",
  );
  await workspace.openRoute(page, "procedures/order_status/wording");
  await getButton(page.getByRole("listitem").filter({ hasText: "still packing" }), "Replace").click();
  await page.getByLabel("Customers get").fill("It is still being packed and leaves within two days.");
  await getButton(page, "Use this wording").click();
  await expect(page.getByRole("alert")).toBeVisible();
  await page.getByLabel("Customers get").fill("@order.item is being packed and leaves within two days.");
  await getButton(page, "Use this wording").click();
  await expect(page.getByRole("dialog")).toBeHidden();
  expect(await workspace.createCustomer("Two").sendMessages("track", "Brass bell")).toContain(
    "Brass bell is being packed",
  );
});
