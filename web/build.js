// Builds dist/, or the folder that is named: the dashboard, and the report as one page.

import { copyFileSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { buildSync } from "esbuild";

const out = process.argv[2] ?? "dist";
const read = (path) => readFileSync(path, "utf8");
const options = { bundle: true, minify: true, target: "es2022", legalComments: "none" };

const licenses = Object.keys(JSON.parse(read("package.json")).dependencies)
  .concat("@preact/signals-core")
  .map((name) => `${name}\n\n${read(`node_modules/${name}/LICENSE`).trim()}\n`)
  .join(`\n${"=".repeat(80)}\n`);

rmSync(`${out}/assets`, { recursive: true, force: true });
mkdirSync(`${out}/assets`, { recursive: true });
buildSync({
  ...options,
  entryPoints: { app: "src/dashboard/main.tsx" },
  outdir: `${out}/assets`,
  loader: { ".woff2": "file", ".svg": "dataurl" },
  assetNames: "inter",
  banner: { js: "// It includes others' work: see licenses.txt." },
});
copyFileSync("src/dashboard/index.html", `${out}/index.html`);
copyFileSync("src/ui/icon.svg", `${out}/assets/icon.svg`);
writeFileSync(`${out}/assets/licenses.txt`, licenses);

const { outputFiles } = buildSync({
  ...options,
  entryPoints: ["src/report/main.tsx"],
  outdir: out,
  write: false,
  loader: { ".woff2": "dataurl", ".svg": "dataurl" },
});
const bundled = (extension) => outputFiles.find((file) => file.path.endsWith(extension)).text;
const parts = {
  SCRIPT: bundled(".js"),
  STYLE: bundled(".css"),
  ICON: encodeURIComponent(read("src/ui/icon.svg")),
  LICENSES: licenses,
};
writeFileSync(
  `${out}/report.html`,
  read("src/report/index.html").replace(/\{\{(\w+)\}\}/g, (_, name) => parts[name]),
);
