// Each test gets the example workspace on its own server, and a page signed in as the first user.

import { createHmac, randomUUID } from "node:crypto";
import { appendFileSync, cpSync, mkdirSync, mkdtempDisposableSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, join } from "node:path";
import { type Browser, test as base, expect, type Page } from "@playwright/test";
import { startMockServer } from "./mock-server";
import { REPOSITORY_ROOT, startServer } from "./serve.mjs";

export const PASSWORD = "a long test password";
export const PHONE = "+15555550100";
const TOKEN = "a-token-for-these-tests-only";

const buildSettingsToml = (mockUrl: string) => `
[business]
name = "Larkspur Cycles"
language = "en-GB"
timezone = "Europe/London"
currency = "GBP"
[model]
name = "scripted"
base_url = "${mockUrl}/model"
api_key = "none"
[channels.http]
token = "chat-${TOKEN}"
[channels.whatsapp]
phone_number_id = "1000"
access_token = "${TOKEN}"
app_secret = "${TOKEN}"
verify_token = "${TOKEN}"
api_url = "${mockUrl}/meta"
[api]
token = "${TOKEN}"
`;

const buildActionsToml = (mockUrl: string) => `
[write.send_voucher]
inputs = { phone = "phone" }
post = "${mockUrl}/vouchers"
body = { phone = "{phone}" }
confirm = "Send you a voucher?"

[read.discount]
inputs = { spent = "money in cents" }
returns = "text"
sql = "select 'for ' || {spent}"
`;

type Server = Awaited<ReturnType<typeof startServer>>;
type ChatResponse = { status: string; replies: { text: string; options?: { id: string; title: string }[] }[] };

export class TestWorkspace {
  /** Uncaught errors, CSP violations and cross-origin requests from all monitored pages. */
  readonly pageErrors: string[] = [];

  constructor(
    readonly directory: string,
    public server: Server,
    private readonly browser: Browser,
  ) {}

  async callApi<T = unknown>(method: string, path: string, body?: object, token = TOKEN): Promise<T> {
    const response = await fetch(this.server.origin + path, {
      method,
      headers: { authorization: `Bearer ${token}`, "content-type": "application/json" },
      body: body && JSON.stringify(body),
    });
    const text = await response.text();
    expect(response.ok, `${method} ${path}: ${text}`).toBe(true);
    return text && JSON.parse(text);
  }

  /** Creates a customer on the HTTP chat channel. A message equal to an option's title is sent as a tap. */
  createCustomer(name: string, phone = PHONE) {
    const customer = { id: randomUUID(), name, phone };
    let lastResponse: ChatResponse | undefined;
    const postMessage = async (path: string, message: object) => {
      lastResponse = await this.callApi<ChatResponse>(
        "POST",
        path,
        { id: randomUUID(), customer, ...message },
        `chat-${TOKEN}`,
      );
      return lastResponse.replies.map((reply) => reply.text).join("\n");
    };
    const sendMessages = async (...messages: string[]) => {
      let replyText = "";
      for (const text of messages) {
        const option = lastResponse?.replies
          .flatMap((reply) => reply.options ?? [])
          .find((choice) => choice.title === text);
        replyText = await postMessage("/v1/chat", option ? { option: option.id } : { text });
      }
      return replyText;
    };
    return {
      sendMessages,
      sendFile: (file: object) => postMessage("/v1/chat", { file }),
      collectReplies: () => postMessage("/v1/chat/collect", {}),
    };
  }

  /** Posts an inbound message to the webhook. The mock of Meta's API rejects every reply. */
  async sendWhatsAppMessage(name: string, from: string, text: string): Promise<void> {
    const messages = [
      { id: randomUUID(), from, timestamp: String(Math.floor(Date.now() / 1000)), type: "text", text: { body: text } },
    ];
    const value = {
      messaging_product: "whatsapp",
      metadata: { phone_number_id: "1000" },
      contacts: [{ wa_id: from, profile: { name } }],
      messages,
    };
    const body = JSON.stringify({
      object: "whatsapp_business_account",
      entry: [{ id: "1", changes: [{ field: "messages", value }] }],
    });
    const headers = { "x-hub-signature-256": `sha256=${createHmac("sha256", TOKEN).update(body).digest("hex")}` };
    expect((await fetch(`${this.server.origin}/webhooks/whatsapp`, { method: "POST", headers, body })).status).toBe(
      200,
    );
  }

  async restartServer(whileDown?: () => Promise<unknown>): Promise<void> {
    await this.server.stop();
    await whileDown?.();
    this.server = await startServer(this.directory, new URL(this.server.origin).host);
  }

  async monitorPage(page: Page): Promise<void> {
    page.on("pageerror", (error) => this.pageErrors.push(error.stack ?? error.message));
    page.on("console", (message) => {
      if (message.text().includes("Content Security Policy")) this.pageErrors.push(message.text());
    });
    page.on("request", (request) => {
      const url = request.url();
      const isAllowed = /^(blob|data):/.test(url) || url.startsWith(this.server.origin);
      if (!isAllowed) this.pageErrors.push(url);
    });
    // CONSOLE_BUNDLE overrides the embedded bundle, so that console changes can be tested without a Rust build.
    const bundleDirectory = process.env.CONSOLE_BUNDLE;
    if (bundleDirectory)
      await page.route("**/console/*", (route) =>
        route.fulfill({
          path: join(
            bundleDirectory,
            basename(new URL(route.request().url()).pathname).replace(/^console$/, "index.html"),
          ),
        }),
      );
  }

  /** Creates a user with `rights` and signs them in, in a separate browser context. */
  async signInNewUser(name: string, rights: string[]): Promise<Page> {
    const { path } = await this.callApi<{ path: string }>("POST", "/v1/users", { name, rights });
    const page = await this.openAnonymousPage(this.server.origin + path);
    await page.getByLabel("Password").fill(PASSWORD);
    await page.getByRole("button", { name: "Set password" }).click();
    await expect(page.getByRole("navigation", { name: "Console" })).toBeVisible();
    return page;
  }

  async openAnonymousPage(url: string): Promise<Page> {
    const page = await this.browser.newPage();
    await this.monitorPage(page);
    await page.goto(url);
    return page;
  }

  async openRoute(page: Page, route: string): Promise<void> {
    await page.goto(`${this.server.origin}/console/#/${route}`);
  }
}

/** Writes a workspace's files to `directory`. `mockUrl` is the mock server's base URL. */
export type WorkspaceTemplate = (directory: string, mockUrl: string) => void;

const populateExample: WorkspaceTemplate = (directory, mockUrl) => {
  for (const subdirectory of ["procedures", "knowledge", "regression"])
    cpSync(join(REPOSITORY_ROOT, subdirectory), join(directory, subdirectory), { recursive: true });
  appendFileSync(join(directory, "procedures/actions.toml"), buildActionsToml(mockUrl));
  writeFileSync(
    join(directory, "procedures/voucher.md"),
    `# Get a voucher\n\nWhen: the customer asks for a voucher.\nPhrases: "voucher"\n\n1. /write send_voucher for @customer.phone\n2. "It is on its way."\n`,
  );
};

export const populateEmpty: WorkspaceTemplate = (directory) => mkdirSync(join(directory, "procedures"));

export const test = base.extend<{ template: { populate: WorkspaceTemplate }; workspace: TestWorkspace }>({
  template: [{ populate: populateExample }, { option: true }],
  workspace: async ({ template, browser, page }, use) => {
    using temporaryDirectory = mkdtempDisposableSync(join(tmpdir(), "tramline-"));
    const directory = temporaryDirectory.path;
    const mockServer = await startMockServer();
    writeFileSync(join(directory, "tramline.toml"), buildSettingsToml(mockServer.url));
    template.populate(directory, mockServer.url);
    const workspace = new TestWorkspace(directory, await startServer(directory), browser);
    try {
      await workspace.monitorPage(page);
      await page.goto(workspace.server.link);
      await page.getByLabel("Name").fill("Owner");
      await page.getByLabel("Password").fill(PASSWORD);
      await page.getByRole("button", { name: "Create account" }).click();
      await expect(page.getByRole("heading", { name: "Procedures", exact: true })).toBeVisible();
      await use(workspace);
      expect(workspace.pageErrors).toEqual([]);
    } finally {
      await Promise.all(
        browser
          .contexts()
          .filter((context) => context !== page.context())
          .map((context) => context.close()),
      );
      await workspace.server.stop();
      mockServer.stop();
    }
  },
});

export const getButton = (scope: Pick<Page, "getByRole">, name: string | RegExp) =>
  scope.getByRole("button", { name, exact: true });

/** Clicks the button `name`, then the button `submitName` in the confirmation dialog. */
export async function clickAndConfirm(page: Page, name: string | RegExp, submitName = name): Promise<void> {
  await getButton(page, name).click();
  await getButton(page.getByRole("dialog"), submitName).click();
  await expect(page.getByRole("dialog")).toBeHidden();
}

export const getEditor = (page: Page) => page.getByRole("textbox", { name: "Procedure" });

/** Moves the cursor to the end of the line that contains `text`. */
export async function moveCursorToLineEnd(page: Page, text: string): Promise<void> {
  await getEditor(page)
    .locator(".cm-line", { hasText: text })
    .click({ position: { x: 60, y: 18 } });
  await page.keyboard.press("End");
  await page.keyboard.press("End");
}

export const waitUntilSaved = (page: Page) => expect(page.getByText("Saved", { exact: true })).toBeVisible();

export { expect };
