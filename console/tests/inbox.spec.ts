import { clickAndConfirm, expect, getButton, test } from "./fixtures";

const MARKUP = '<img src=x onerror="document.title=1"> <b>bold</b> *stars*';

test("a handoff appears without a reload, with its reason and values, and is claimed, answered and released", async ({
  page,
  workspace,
}) => {
  await workspace.openRoute(page, "inbox");
  await expect(page.getByText("Nobody is waiting")).toBeVisible();
  const customer = workspace.createCustomer("Customer One");
  await customer.sendMessages("refund", "Carbon wheelset");
  await page.getByRole("link", { name: /Customer One.*Large refund/ }).click();
  await expect(page.getByRole("complementary", { name: "Details" })).toContainText(/Large refund.*Carbon wheelset/s);
  await getButton(page, "Claim").click();
  await expect(page.getByText("With you")).toBeVisible();
  await page.getByLabel("Reply").fill("I can sign that off.");
  await page.keyboard.press("Enter");
  await expect(page.getByRole("log")).toContainText("I can sign that off.");
  await expect(page.getByLabel("Reply")).toHaveValue("");
  expect(await customer.sendMessages("Thank you")).toBe("I can sign that off.");
  await expect(page.getByRole("log")).toContainText("Thank you");
  await getButton(page, "Release").click();
  await expect(page.getByText("Nobody is waiting")).toBeVisible();
  expect(await customer.sendMessages("track")).toContain("Which order");
});

test("an unsettled write and an undelivered message stay queued until resolved", async ({ page, workspace }) => {
  await workspace.createCustomer("Doubtful").sendMessages("voucher", "Yes");
  await workspace.sendWhatsAppMessage("Unreachable", "15555550199", "refund");
  await workspace.openRoute(page, "inbox/unsettled");
  await page.getByRole("link", { name: /Doubtful/ }).click();
  await clickAndConfirm(page, "It was not done");
  await expect(page.getByText("Nothing is in doubt")).toBeVisible();
  await page.getByRole("link", { name: /Undelivered/ }).click();
  await page.getByRole("link", { name: /Unreachable/ }).click();
  await getButton(page, "Mark as dealt with").click();
  await expect(page.getByText("Everything was delivered")).toBeVisible();
});

test("customer markup is escaped in the list, transcript, trace and stats", async ({ page, workspace }) => {
  await workspace.createCustomer(MARKUP).sendMessages(`Do you sell ${MARKUP}`);
  await workspace.createCustomer("Another").sendMessages("track");
  await workspace.openRoute(page, "conversations");
  await expect(page.getByText("2 conversations")).toBeVisible();
  await page.getByRole("searchbox").fill("sell");
  await expect(page.getByText("1 found")).toBeVisible();
  await page.getByRole("link", { name: MARKUP }).click();
  await page.getByText(/^Trace/).click();
  await expect(page.getByRole("log").getByText(`Do you sell ${MARKUP}`)).toHaveCount(2);
  await expect(page.locator("main img")).toHaveCount(0);
  await workspace.openRoute(page, "insight");
  await expect(page.getByRole("link", { name: `Do you sell ${MARKUP}` })).toBeVisible();
  await expect(page.locator("main img")).toHaveCount(0);
});

test("a turn's trace includes the evidence for a rule check", async ({ page, workspace }) => {
  const publishProcedure = async (name: string, source: string) => {
    const { revision } = await workspace.callApi<{ revision: string }>("POST", "/v1/procedures", { name, source });
    await workspace.callApi("POST", `/v1/procedures/${name}/publish`, { revision });
  };
  await publishProcedure(
    "is_regular",
    'Rule: They have ordered ten times.\nRefusal: "That is for regulars."\nNeeds: @phone (phone)\n\n1. /read orders for @phone -> @orders\n2. /verify @orders.count is at least 10\n',
  );
  await publishProcedure(
    "discount",
    'Phrases: "discount"\n\n1. /require is_regular for @customer.phone\n2. "Have 10% off."\n',
  );
  expect(await workspace.createCustomer("Hopeful").sendMessages("discount")).toContain("That is for regulars.");
  await workspace.openRoute(page, "conversations");
  await page.getByRole("link", { name: /Hopeful/ }).click();
  await page.getByText(/^Trace/).click();
  const check = page.locator(".trace details").filter({ hasText: /^Checked is regular/ });
  await check.getByText("Does not hold").click();
  await expect(check.getByText("They have ordered ten times.")).toBeVisible();
  await expect(check.getByRole("heading", { name: "Evidence" })).toBeVisible();
  await expect(check.getByText("Looked up orders")).toBeVisible();
});

test("stats count runs by outcome and by step", async ({ page, workspace }) => {
  await workspace.createCustomer("Large").sendMessages("refund", "Carbon wheelset");
  await workspace.createCustomer("Unsure").sendMessages("refund", "Front light", "Damaged", "No");
  await workspace.createCustomer("Sure").sendMessages("refund", "Front light", "Damaged", "Yes");
  await workspace.restartServer();
  await workspace.openRoute(page, "insight");
  const row = page.getByRole("row", { name: /Refund an order/ });
  await expect(row.getByRole("cell")).toHaveText(["3", "1", "1", "1", "0", "0", "0", "0"]);
  await row.getByRole("link").click();
  await expect(page.getByRole("listitem").filter({ hasText: "more than 30 days ago" })).toContainText("1 handed off");
  await expect(page.getByRole("listitem").filter({ hasText: "/write refund" })).toContainText("1 declined");
});

test("a customer's file and a procedure's attachment are links in the transcript", async ({ page, workspace }) => {
  const source = 'Phrases: "map"\n\n1. "Here." /attach document "https://shop.example/map.pdf" as "Map.pdf"\n';
  const { revision } = await workspace.callApi<{ revision: string }>("POST", "/v1/procedures", { name: "map", source });
  await workspace.callApi("POST", "/v1/procedures/map/publish", { revision });
  const customer = workspace.createCustomer("Sender");
  await customer.sendFile({ id: "77", mime_type: "image/png" });
  await customer.sendMessages("map");
  await workspace.openRoute(page, "conversations");
  await page.getByRole("link", { name: /Sender/ }).click();
  await expect(page.getByRole("link", { name: "Open the file" })).toHaveAttribute("href", /\/files\/77$/);
  await expect(page.getByRole("link", { name: "Map.pdf", exact: true })).toHaveAttribute(
    "href",
    "https://shop.example/map.pdf",
  );
});
