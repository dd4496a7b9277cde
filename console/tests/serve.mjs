// Starts the built binary on a workspace directory, by default on a free port.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { resolve } from "node:path";
import { createInterface } from "node:readline";

export const REPOSITORY_ROOT = resolve(import.meta.dirname, "../..");
export const BINARY_PATH =
  process.env.TRAMLINE_BINARY ?? resolve(REPOSITORY_ROOT, process.env.CARGO_TARGET_DIR ?? "target", "debug/tramline");

/**
 * `link` is the URL that the server prints: the first user's sign-in link, or else the console's URL.
 * @param {string} directory
 * @param {string} address
 */
export async function startServer(directory, address = "127.0.0.1:0") {
  const server = spawn(BINARY_PATH, ["serve", "--dir", directory, "--listen", address], { env: {} });
  let stderrText = "";
  server.stderr.on("data", (text) => {
    stderrText += text;
  });
  const closed = once(server, "close");
  const stop = async () => {
    server.kill();
    await closed;
  };
  for await (const line of createInterface(server.stdout)) {
    const link = /http:\S+\/console\/\S*/.exec(line)?.[0];
    if (link) return { link, origin: new URL(link).origin, stop };
  }
  await closed;
  throw new Error(`tramline serve did not start: ${stderrText}`);
}
