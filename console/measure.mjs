// Measures console latency in Chromium: keystroke to diagnostic underline, and lists of many conversations.
// Usage: TRAMLINE_BINARY=../target/release/tramline node measure.mjs [CONVERSATIONS]

import { execFileSync } from "node:child_process";
import { appendFileSync, cpSync, mkdtempDisposableSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { chromium } from "@playwright/test";
import { REPOSITORY_ROOT, startServer } from "./tests/serve.mjs";

const conversationCount = Number(process.argv[2] ?? 100_000);
const TOKEN = "a-token-for-measuring-only";

using temporaryDirectory = mkdtempDisposableSync(join(tmpdir(), "tramline-"));
const directory = temporaryDirectory.path;
for (const entry of ["procedures", "tramline.toml"])
  cpSync(join(REPOSITORY_ROOT, entry), join(directory, entry), { recursive: true });
appendFileSync(join(directory, "tramline.toml"), `\n[channels.http]\ntoken = "${TOKEN}"\n`);
const steps = Array.from(
  { length: 200 },
  (_, index) => `${index + 1}. "Question ${index}?"  /ask text @answer${index}\n`,
);
writeFileSync(join(directory, "procedures/long.md"), `Phrases: "long"\n\n${steps.join("")}`);
const server = await startServer(directory);
const executablePath = process.env.CHROMIUM ?? execFileSync("which", ["chromium"]).toString().trim();
const browser = await chromium.launch({ executablePath });
const page = await browser.newPage({ viewport: { width: 1440, height: 900 } });

/** @param {string} label @param {number} sampleCount @param {(round: number) => Promise<number>} measureOnce */
async function reportTimings(label, sampleCount, measureOnce) {
  const elapsedMs = [];
  for (let round = 0; round < sampleCount; round++) elapsedMs.push(await measureOnce(round));
  const sorted = elapsedMs.sort((left, right) => left - right);
  const getPercentile = (/** @type {number} */ fraction) => sorted[Math.ceil(fraction * sampleCount) - 1]?.toFixed(0);
  console.log(
    `${label}: median ${getPercentile(0.5)} ms, 95th percentile ${getPercentile(0.95)} ms, of ${sampleCount}`,
  );
}

/**
 * Milliseconds from the last keydown or click until an element matching `selector` and `text` appears or disappears.
 * @param {() => Promise<unknown>} action @param {string} selector
 */
async function measureUntil(action, selector, text = "", isExpectedPresent = true) {
  const watcher = await page.evaluateHandle(
    ({ selector, text, isExpectedPresent }) => {
      let startTime = 0;
      const abortController = new AbortController();
      for (const name of ["keydown", "click"])
        addEventListener(name, (event) => (startTime = event.timeStamp), {
          capture: true,
          signal: abortController.signal,
        });
      const elapsedMs = new Promise((resolve) => {
        const observer = new MutationObserver(() => {
          if (
            !startTime ||
            [...document.querySelectorAll(selector)].some((element) => element.textContent?.includes(text)) !==
              isExpectedPresent
          )
            return;
          resolve(performance.now() - startTime);
          observer.disconnect();
          abortController.abort();
        });
        observer.observe(document.body, { subtree: true, childList: true, attributes: true, characterData: true });
      });
      return { elapsedMs };
    },
    { selector, text, isExpectedPresent },
  );
  await action();
  const elapsedMs = await watcher.evaluate(({ elapsedMs }) => elapsedMs);
  await page.waitForTimeout(150);
  return Number(elapsedMs);
}

/** @param {string} name */
async function measureUnderlining(name) {
  await page.goto(`${server.origin}/console/#/procedures/${name}`);
  await page.getByRole("textbox", { name: "Procedure" }).click();
  await page.keyboard.press("ControlOrMeta+End");
  await page.keyboard.insertText("    It is @today");
  await page.waitForTimeout(1500);
  await reportTimings(`Keystroke to underline, ${name}`, 60, async () => {
    const elapsedMs = await measureUntil(() => page.keyboard.press("x"), ".cm-lintRange-error");
    await measureUntil(() => page.keyboard.press("Backspace"), ".cm-lintRange-error", "", false);
    return elapsedMs;
  });
}

/** Creates `conversationCount` conversations, of which one in ten is handed off. */
async function seedConversations() {
  let nextIndex = 0;
  const sendMessages = async () => {
    for (let index = nextIndex++; index < conversationCount; index = nextIndex++) {
      const customer = { id: `c${index}`, name: `Customer (${index})` };
      const body = JSON.stringify({ id: "1", customer, text: index % 10 ? "hello" : "talk to a person" });
      const response = await fetch(`${server.origin}/v1/chat`, {
        method: "POST",
        headers: { authorization: `Bearer ${TOKEN}` },
        body,
      });
      if (!response.ok) throw new Error(await response.text());
      await response.arrayBuffer();
    }
  };
  await Promise.all(Array.from({ length: 64 }, sendMessages));
}

async function measureLists() {
  const rowSelector = ".split-view-list li";
  const openSection = (/** @type {string} */ name) =>
    page.getByRole("navigation", { name: "Console" }).getByRole("link", { name }).click();
  for (const name of ["Inbox", "Conversations"]) {
    await reportTimings(`Opening ${name}`, 20, async () => {
      await openSection("Team");
      await page.getByRole("heading", { name: "Team" }).waitFor();
      return measureUntil(() => openSection(name), rowSelector);
    });
    await reportTimings("Its next page", 20, async () => {
      const firstHref = await page.locator(`${rowSelector} a`).first().getAttribute("href");
      return measureUntil(
        () => page.getByRole("button", { name: "Next page" }).click(),
        `.split-view-list ul:has(li):not(:has([href="${firstHref}"]))`,
      );
    });
  }
  await reportTimings("Finding an old customer by id, with the pause after typing", 10, async (round) => {
    await page.getByRole("searchbox").fill(`c${round + 1}`);
    return measureUntil(() => page.keyboard.press("1"), rowSelector, `(${round + 1}1)`);
  });
}

try {
  await page.goto(server.link);
  await page.getByLabel("Name").fill("Owner");
  await page.getByLabel("Password").fill(TOKEN);
  await page.keyboard.press("Enter");
  await page.getByRole("heading", { name: "Procedures", exact: true }).waitFor();
  for (const name of ["refund", "long"]) await measureUnderlining(name);
  if (conversationCount) {
    await seedConversations();
    await measureLists();
  }
} finally {
  await browser.close();
  await server.stop();
}
