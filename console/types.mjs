// Generates the API's TypeScript types from the built binary's /openapi.json.

import { mkdirSync, mkdtempDisposableSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import openapiTS, { astToString } from "openapi-typescript";
import { startServer } from "./tests/serve.mjs";

using temporaryDirectory = mkdtempDisposableSync(join(tmpdir(), "tramline-"));
const directory = temporaryDirectory.path;
mkdirSync(join(directory, "procedures"));
writeFileSync(join(directory, "tramline.toml"), "");
const server = await startServer(directory);
try {
  const text = await (await fetch(`${server.origin}/openapi.json`)).text();
  // openapi-fetch's types widen tuples to arrays, so declare tuples as arrays to match.
  const openApiDocument = JSON.parse(text, (_, value) =>
    value?.prefixItems ? { type: "array", items: { anyOf: value.prefixItems } } : value,
  );
  const types = await openapiTS(openApiDocument, {
    emptyObjectsUnknown: true,
    defaultNonNullable: false,
  });
  mkdirSync("generated", { recursive: true });
  writeFileSync("generated/api.d.ts", astToString(types));
} finally {
  await server.stop();
}
