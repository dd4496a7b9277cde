// An HTTP mock of the external services: a model, Meta's API, and a voucher service that always returns 500.

import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";

export const GOODWILL_SKILL_GRAPH = {
  generation: 1,
  name: "goodwill",
  inputs: { order: "order", reason: "text" },
  entry: "a",
  nodes: {
    a: { kind: "guard", when: { op: "always" }, question: "Refund it?", bind: "ok", next: "b" },
    b: {
      kind: "branch",
      arms: [
        { when: { op: "eq", left: "ok", right: true }, goto: "c" },
        { when: { op: "always" }, goto: "z" },
      ],
    },
    c: {
      kind: "action",
      tool: "refund",
      args: { order: "{{order}}", reason: "{{reason}}" },
      bind: "receipt",
      next: "z",
    },
    z: { kind: "terminal" },
  },
};

interface ModelRequest {
  response_format: { json_schema: { name: string } };
  messages: { content: string }[];
}

function buildModelResponse({ response_format, messages }: ModelRequest): object {
  const prompt = messages.at(-1)?.content ?? "";
  switch (response_format.json_schema.name) {
    case "say":
      return { text: `Right. ${JSON.parse(prompt.slice(prompt.lastIndexOf("Message: ") + "Message: ".length))}` };
    case "dispatch":
      return { intent: prompt.includes("Do you") ? "out_of_scope" : "answer", count: "one", others: [] };
    case "judge":
      return { verdict: "none" };
    default:
      return {};
  }
}

export async function startMockServer() {
  const server = createServer(async (request, response) => {
    const body = await json(request).catch(() => ({}));
    const sendJson = (status: number, payload: object) =>
      response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(payload));
    if (request.url?.startsWith("/meta/"))
      return sendJson(400, { error: { code: 131026, message: "Message undeliverable" } });
    if (!request.url?.startsWith("/model/")) return sendJson(500, {});
    const message = { content: JSON.stringify(buildModelResponse(body as ModelRequest)) };
    sendJson(200, {
      choices: [{ message, finish_reason: "stop" }],
      usage: { prompt_tokens: 210, completion_tokens: 9 },
    });
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return { url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`, stop: () => server.close() };
}
