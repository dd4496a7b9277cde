// Bundles the console into the directory in the first argument, with the licences of the bundled packages.

import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { build } from "esbuild";
import { getBuildOptions } from "./bundle.mjs";

const outputDirectory = process.argv[2] ?? "dist";
const { metafile } = await build({ ...getBuildOptions(outputDirectory), minify: true });

const packageDirectories = Object.keys(metafile.inputs).flatMap(
  (path) => path.match(/^.*node_modules\/(?:@[^/]+\/)?[^/]+/) ?? [],
);
const notices = [...new Set(packageDirectories)].sort().map((directory) => {
  const { name, license } = JSON.parse(readFileSync(`${directory}/package.json`, "utf8"));
  const fileName = readdirSync(directory).find((fileName) => /^licen[cs]e/i.test(fileName));
  return `${name}\n\n${fileName ? readFileSync(`${directory}/${fileName}`, "utf8") : license}`;
});
writeFileSync(`${outputDirectory}/licenses.txt`, notices.join(`\n${"-".repeat(80)}\n`));
