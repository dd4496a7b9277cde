// The esbuild options shared by build.mjs and dev.mjs.

/**
 * @param {string} outputDirectory
 * @returns {import("esbuild").BuildOptions & { metafile: true }}
 */
export const getBuildOptions = (outputDirectory) => ({
  entryPoints: [{ in: "src/main.tsx", out: "console" }, "src/index.html", "src/icon.svg"],
  loader: { ".html": "copy", ".svg": "copy" },
  bundle: true,
  format: "esm",
  target: ["es2023", "chrome123", "firefox120", "safari17.5"],
  metafile: true,
  logLevel: "warning",
  outdir: outputDirectory,
});
