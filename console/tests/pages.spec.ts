// Checks every page, empty and populated, at desktop and phone width. Set SCREENSHOTS to a directory to save images.

import { AxeBuilder } from "@axe-core/playwright";
import type { Page } from "@playwright/test";
import {
  expect,
  getButton,
  moveCursorToLineEnd,
  populateEmpty,
  type TestWorkspace,
  test,
  waitUntilSaved,
} from "./fixtures";
import { GOODWILL_SKILL_GRAPH } from "./mock-server";

const VIEWPORTS = { desktop: { width: 1440, height: 900 }, phone: { width: 390, height: 800 } };

/** Asserts that loading has finished, nothing overflows horizontally, and axe reports no violations. */
async function expectAccessibleLayout(page: Page, name: string, preparePhoneView?: () => Promise<void>) {
  for (const [device, size] of Object.entries(VIEWPORTS)) {
    await page.setViewportSize(size);
    if (device === "phone") await preparePhoneView?.();
    await expect(page.locator("h1").first()).toBeAttached();
    await expect(page.getByRole("status", { name: "Loading" })).toHaveCount(0, { timeout: 90_000 });
    if (process.env.SCREENSHOTS) await page.screenshot({ path: `${process.env.SCREENSHOTS}/${name}-${device}.png` });
    const overflowWidth = await page.locator("main").evaluate((main) => main.scrollWidth - main.clientWidth);
    expect.soft(overflowWidth, `${name} on a ${device} overflows horizontally`).toBe(0);
    const { violations } = await new AxeBuilder({ page }).withTags(["wcag2a", "wcag2aa"]).setLegacyMode().analyze();
    expect
      .soft(
        violations.flatMap(({ id, nodes }) => nodes.map((node) => `${id}: ${node.html}`)),
        `${name} on a ${device}`,
      )
      .toEqual([]);
  }
  await page.setViewportSize(VIEWPORTS.desktop);
}

async function checkRoutes(workspace: TestWorkspace, page: Page, state: string, routes: string[]) {
  for (const route of routes) {
    await workspace.openRoute(page, route);
    await expectAccessibleLayout(page, `${state}-${route.replace(/\W/g, "-")}`);
  }
}

test.describe("with an empty workspace", () => {
  test.use({ template: { populate: populateEmpty } });

  test("pages are accessible and do not overflow", async ({ page, workspace }) => {
    await checkRoutes(workspace, page, "empty", [
      "procedures",
      "inbox",
      "conversations",
      "skills",
      "skills?learn=1",
      "insight",
      "team/tokens",
      "account",
    ]);
    await expectAccessibleLayout(await workspace.openAnonymousPage(`${workspace.server.origin}/console/`), "sign-in");
    await workspace.callApi("POST", "/v1/procedures", { name: "first" });
    await checkRoutes(
      workspace,
      page,
      "empty",
      ["", "/wording", "/versions", "/publish"].map((tab) => `procedures/first${tab}`),
    );
  });
});

test("authoring pages are accessible and do not overflow", async ({ page, workspace }) => {
  await workspace.createCustomer("Customer A").sendMessages("track", "Brass bell");
  await workspace.createCustomer("Customer B").sendMessages("refund", "Front light", "Damaged", "No", "refund");
  await workspace.openRoute(page, "procedures/refund");
  await getButton(page, "Start").click();
  await page.getByRole("log").locator(".from-business:last-of-type button").click();
  await page.getByRole("dialog").getByRole("button", { name: "Front light" }).click();
  await expect(page.getByRole("log")).toContainText("What went wrong?");
  await expectAccessibleLayout(page, "trial", () => getButton(page, "Try it").click());
  await expectAccessibleLayout(page, "inside", () => getButton(page, "Inside").click());
  await moveCursorToLineEnd(page, "If @reason is not");
  await page.keyboard.press("ControlOrMeta+End");
  await page.keyboard.insertText('12. "That was @order.totl."  ');
  await expect(getButton(page, /^Change to/)).toBeVisible();
  await expectAccessibleLayout(page, "editor", () => getButton(page, "Document").click());
  await getButton(page, /^Change to/).click();
  await moveCursorToLineEnd(page, "Which order is it?");
  await page.keyboard.press("Enter");
  await page.keyboard.insertText('"Is it unused?"  /ask yes/no @unused');
  await waitUntilSaved(page);
  await checkRoutes(workspace, page, "full", [
    "procedures/refund/publish",
    "procedures/refund/versions",
    "procedures/order_status/wording",
    "procedures",
  ]);
});

test("staff pages are accessible and do not overflow", async ({ page, workspace }) => {
  for (let customerNumber = 1; customerNumber <= 12; customerNumber++) {
    const scripts = [
      ["refund", "Carbon wheelset"],
      ["track", "Pannier bags"],
      ["refund", "Front light", "Damaged", "No"],
      ["Do you sell gift cards?"],
      ["refund", "Leather saddle"],
    ];
    await workspace
      .createCustomer(`Customer ${String.fromCharCode(64 + customerNumber)}`)
      .sendMessages(...(scripts[customerNumber % scripts.length] ?? []));
  }
  await workspace.createCustomer("Customer V").sendMessages("voucher", "Yes");
  await workspace.sendWhatsAppMessage("Customer W", "15555550199", "refund");
  const { conversations } = await workspace.callApi<{
    conversations: { id: string; handoff: { values: { order?: object } } }[];
  }>("GET", "/v1/conversations");
  const { id, handoff } = conversations.find((conversation) => conversation.handoff.values.order) ?? {};
  const inputs = { order: handoff?.values.order, reason: "Goodwill" };
  await workspace.callApi("POST", `/v1/conversations/${id}/reply`, { text: "I can sign that off for you now." });
  await workspace.callApi("POST", `/v1/conversations/${id}/actions`, { tool: "refund", args: inputs });
  await workspace.callApi("POST", "/v1/skills", { graph: GOODWILL_SKILL_GRAPH, conversations: [id] });
  for (const value of [false, true]) {
    const run = await workspace.callApi<{ id: string; waiting: { number: number } }>(
      "POST",
      "/v1/skills/goodwill/runs",
      {
        inputs,
      },
    );
    await workspace.callApi("POST", `/v1/skill-runs/${run.id}/answer`, { number: run.waiting.number, value });
  }
  await workspace.callApi("POST", "/v1/users", { name: "Agent", rights: ["staff"] });
  await workspace.callApi("POST", "/v1/tokens", { name: "helpdesk", rights: ["staff"] });
  await workspace.restartServer();

  await checkRoutes(workspace, page, "full", [
    "inbox",
    "conversations",
    "skills",
    "skills/goodwill",
    "skills?learn=1",
    "insight",
    "insight/refund",
    "team",
    "team/tokens",
    "team/log",
  ]);
  await workspace.openRoute(page, `inbox/handed_off/${id}`);
  await page
    .getByText(/^Trace/)
    .last()
    .click();
  await expectAccessibleLayout(page, "hand-off");
  await getButton(page, "Run an action").click();
  await page.getByLabel("Action", { exact: true }).selectOption("tool refund");
  await expectAccessibleLayout(page, "action");
  await page.keyboard.press("Escape");
  for (const queue of ["unsettled", "undelivered"]) {
    await workspace.openRoute(page, `inbox/${queue}`);
    await page.getByRole("link", { name: queue === "unsettled" ? /Customer V/ : /Customer W/ }).click();
    await expect(page.getByRole("log")).toBeVisible();
    await expectAccessibleLayout(page, queue);
  }
});
