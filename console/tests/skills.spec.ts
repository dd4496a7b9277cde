import type { Page } from "@playwright/test";
import { expect, getButton, test } from "./fixtures";
import { GOODWILL_SKILL_GRAPH } from "./mock-server";

async function selectOptionContaining(page: Page, label: string, text: string) {
  const select = page.getByLabel(label, { exact: true });
  await select.selectOption({ label: await select.getByRole("option", { name: text }).innerText() });
}

test("a skill learned from a staff action prompts at guards, proposes writes, and counts clean runs", async ({
  page,
  workspace,
}) => {
  await workspace.createCustomer("Taught").sendMessages("refund", "Carbon wheelset");
  await workspace.openRoute(page, "inbox");
  await page.getByRole("link", { name: /Taught/ }).click();
  await getButton(page, "Run an action").click();
  await selectOptionContaining(page, "Action", "Look up: discount");
  await expect(page.getByLabel("Spent")).toHaveAccessibleDescription(/In cents/);
  await selectOptionContaining(page, "Action", "Change: refund");
  await selectOptionContaining(page, "Order", "Carbon wheelset");
  await page.getByLabel("Reason").fill("Goodwill");
  await getButton(page, "Run refund").click();
  await expect(page.getByText("Refund is done.")).toBeVisible();
  await page.keyboard.press("Escape");
  await expect(page.getByRole("log")).toContainText("Owner ran refund");
  const conversationUrl = page.url();

  await workspace.openRoute(page, "skills");
  await page.getByRole("link", { name: "Learn a skill" }).click();
  await page.getByRole("checkbox", { name: /refund.*Carbon wheelset/ }).check();
  await getButton(page, "I have a graph").click();
  await page.getByLabel("Graph").fill(JSON.stringify({ ...GOODWILL_SKILL_GRAPH, entry: "nowhere" }));
  await getButton(page, "Learn").click();
  await expect(page.getByRole("alert")).toContainText("nowhere");
  await page.getByLabel("Graph").fill(JSON.stringify(GOODWILL_SKILL_GRAPH));
  await getButton(page, "Learn").click();
  await expect(page.getByText("0 clean runs in a row, 5 more")).toBeVisible();

  const runSkillUntilProposal = async (item: string) => {
    await page.goto(conversationUrl);
    await getButton(page, "Run an action").click();
    await selectOptionContaining(page, "Action", "Skill: goodwill");
    await selectOptionContaining(page, "Order", item);
    await page.getByLabel("Reason").fill("Late");
    await getButton(page, "Start").click();
    await expect(page.getByRole("dialog")).toContainText("Refund it?");
    await page.keyboard.press("Escape");
    await workspace.openRoute(page, "skills/goodwill");
    await getButton(page, "Yes").click();
    await expect(page.getByText("It proposes to run refund.")).toBeVisible();
  };
  await runSkillUntilProposal("Front light");
  await getButton(page, "Approve").click();
  await expect(page.getByText("1 clean run in a row, 4 more")).toBeVisible();
  await runSkillUntilProposal("Leather saddle");
  await getButton(page, "Edit").click();
  await page.getByLabel("Reason").fill("Very late");
  await getButton(page, "Approve with my changes").click();
  await expect(page.getByText("0 clean runs in a row")).toBeVisible();
  await page.getByRole("region", { name: "History" }).getByText("Edited").first().click();
  await expect(page.getByText("Owner approved refund, changing reason", { exact: true })).toBeVisible();
});
