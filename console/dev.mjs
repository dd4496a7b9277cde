// Serves the console from source, rebuilt on each reload, and proxies other paths to a running `tramline serve`.
// Usage: npm run dev -- [SERVER_PORT] [PROXY_PORT]

import { createServer, request } from "node:http";
import { context } from "esbuild";
import { getBuildOptions } from "./bundle.mjs";

const [serverPort = "8080", proxyPort = "8081"] = process.argv.slice(2);
const host = "127.0.0.1";
const bundler = await context({ ...getBuildOptions("dist/console"), write: false, sourcemap: "inline" });
const bundleServer = await bundler.serve({ host, port: 0, servedir: "dist" });

createServer((incoming, outgoing) => {
  const { url: path = "/", method, headers } = incoming;
  const port = path.startsWith("/console/") ? bundleServer.port : serverPort;
  const upstreamRequest = request({ host, port, path, method, headers }, (upstreamResponse) => {
    outgoing.writeHead(upstreamResponse.statusCode ?? 502, upstreamResponse.headers).flushHeaders();
    upstreamResponse.pipe(outgoing);
  });
  upstreamRequest.on("error", () => outgoing.destroy());
  outgoing.on("close", () => upstreamRequest.destroy());
  incoming.pipe(upstreamRequest);
}).listen(Number(proxyPort), host, () => console.log(`The console is at http://${host}:${proxyPort}/console/`));
