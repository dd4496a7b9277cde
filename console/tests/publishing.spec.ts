import type { Page } from "@playwright/test";
import { clickAndConfirm, expect, getButton, getEditor, moveCursorToLineEnd, test, waitUntilSaved } from "./fixtures";

async function selectListOption(page: Page, title: string) {
  await page.getByRole("log").locator(".from-business:last-of-type button").click();
  await page.getByRole("dialog").getByRole("button", { name: title }).click();
}

test("a trial highlights the active step, shows variables and model calls, and has no side effects", async ({
  page,
  workspace,
}) => {
  await workspace.openRoute(page, "procedures/refund");
  await getButton(page, "Start").click();
  await expect(getEditor(page).locator(".doc-active")).toContainText("Which order is it?");
  await expect(page.locator(".graph-node.active")).toHaveAttribute("data-step", "2");
  await selectListOption(page, "Front light");
  await expect(page.locator(".graph-node.active")).toHaveAttribute("data-step", "6");
  await expect(page.getByRole("region", { name: "Trial details" })).toContainText("Front light");
  await selectListOption(page, "Something else");
  await expect(page.getByRole("log")).toContainText("tell me what happened");
  await page.getByLabel("Message as the customer").fill("It flickers in the rain");
  await page.keyboard.press("Enter");
  await getButton(page.getByRole("log"), "Yes").click();
  await expect(page.getByRole("log")).toContainText(/Simulated: refund.*Your refund number/s);
  await getButton(page, /^Model calls/).click();
  await expect(page.getByRole("region", { name: "Trial details" })).toContainText("Asked the model which test holds");
  expect(await workspace.createCustomer("Real").sendMessages("refund", "Front light")).toContain("What went wrong?");

  await getButton(page, "Save as a test").click();
  const caseTemplate = await page.getByLabel("The test").inputValue();
  expect(caseTemplate).toMatch(/^ {2}writes:$/m);
  const caseUntilConfirmation = caseTemplate
    .slice(0, caseTemplate.lastIndexOf("Given: refund"))
    .replace(/^ {2}\w+:\n/gm, "");
  await page.getByLabel("The test").fill(`${caseUntilConfirmation}  waits: confirmation\n`);
  await page.getByLabel("Name").fill("A flickering light");
  await getButton(page, "Save").click();
  await expect(page.getByText("Saved. It passes")).toBeVisible();

  await moveCursorToLineEnd(page, "Your refund number");
  await page.keyboard.insertText(' "Ride safely."');
  await getButton(page, "Play it again").click();
  await expect(page.getByRole("log")).toContainText("Ride safely.");
});

test("publishing keeps active runs on their version, and supports rollback and unpublish", async ({
  page,
  workspace,
}) => {
  const earlyCustomer = workspace.createCustomer("Early");
  await earlyCustomer.sendMessages("voucher");
  await workspace.openRoute(page, "procedures/voucher");
  await moveCursorToLineEnd(page, "Phrases:");
  await page.keyboard.press("ControlOrMeta+a");
  await page.keyboard.insertText('# Get a voucher\n\nPhrases: "voucher"\n\n1. "Vouchers have run out."\n');
  await waitUntilSaved(page);
  await page.getByRole("link", { name: "Review and publish" }).click();
  await expect(page.locator("del").filter({ hasText: "/write send_voucher" })).toBeVisible();
  await expect(page.getByText("1 of 1 conversation would go another way")).toBeVisible({ timeout: 90_000 });
  await clickAndConfirm(page, "Publish", /^Publish/);
  await expect(page.getByRole("listitem").filter({ hasText: "From the workspace’s files" })).toContainText(
    "1 customer in it now",
  );
  expect(await workspace.createCustomer("Second").sendMessages("voucher")).toBe("Vouchers have run out.");

  await clickAndConfirm(page, "Stop them");
  await expect(page.getByText("in it now")).toBeHidden();
  await clickAndConfirm(page, /^Roll back to/, "Roll back");
  expect(await workspace.createCustomer("Third").sendMessages("voucher")).toContain("Send you a voucher?");
  await clickAndConfirm(page, "Unpublish");
  await expect(page.getByText("Not live")).toBeVisible();
  expect(await workspace.createCustomer("Fourth").sendMessages("voucher")).not.toContain("Send you a voucher?");
});

test("the publish preview lists failing tests, and its diff omits steps that were only renumbered", async ({
  page,
  workspace,
}) => {
  await workspace.openRoute(page, "procedures/refund");
  await moveCursorToLineEnd(page, "Which order is it?");
  await page.keyboard.press("Enter");
  await page.keyboard.insertText('"Is it unused?"  /ask yes/no @unused');
  await page.getByRole("link", { name: "Review and publish" }).click();
  await expect(page.locator("ins").first()).toContainText("Is it unused?");
  await expect(page.locator("del").filter({ hasText: "What went wrong?" })).toHaveCount(0);
  const tests = page.getByRole("region", { name: "Tests" });
  await expect(tests).toContainText("tests do not pass", { timeout: 90_000 });
  await getButton(tests, /^Show \d+ more/).click();
  await expect(tests).toContainText("regression/refund");
  await getButton(page, "Publish").click();
  await expect(getButton(page, "Publish anyway")).toBeVisible();
});
