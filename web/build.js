// Builds dist/. With --check it only compares dist/ with the source; with --tests it compiles tests/ into out/.

import { Buffer } from "node:buffer";
import { mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { basename } from "node:path";
import process from "node:process";

import { build } from "esbuild";

/** The licence of each package that has code in the bundle. */
function licences(inputs) {
  const packages = new Set(inputs.flatMap((path) => /node_modules\/((?:@[^/]+\/)?[^/]+)/.exec(path)?.[1] ?? []));
  const text = (name) => {
    const file = readdirSync(`node_modules/${name}`).find((each) => /^licen[sc]e/i.test(each));
    return `== ${name}\n\n${readFileSync(`node_modules/${name}/${file}`, "utf8").trim()}\n`;
  };
  return [...packages].sort().map(text).join("\n");
}

async function bundle() {
  const { outputFiles, metafile } = await build({
    entryPoints: { app: "src/main.tsx", editor: "src/pages/editor.ts" },
    // The editor is most of the code, and only the SQL page loads it.
    external: ["./editor.js"],
    outdir: "dist",
    bundle: true,
    minify: true,
    format: "esm",
    target: "es2023",
    legalComments: "none",
    metafile: true,
    write: false,
  });
  return new Map([
    ...outputFiles.map((file) => [basename(file.path), Buffer.from(file.contents)]),
    ...["index.html", "icon.svg"].map((name) => [name, readFileSync(`src/${name}`)]),
    ["licenses.txt", Buffer.from(licences(Object.keys(metafile.inputs)))],
  ]);
}

if (process.argv.includes("--tests")) {
  rmSync("out", { recursive: true, force: true });
  const entryPoints = ["tests/*.test.ts", "tests/bench.ts", "tests/screenshots.ts"];
  await build({ entryPoints, outdir: "out", bundle: true, platform: "node", format: "esm", packages: "external" });
} else if (process.argv.includes("--check")) {
  const [fresh, committed] = [await bundle(), readdirSync("dist")];
  const differs = (name) => !committed.includes(name) || !fresh.get(name)?.equals(readFileSync(`dist/${name}`));
  const stale = [...new Set([...fresh.keys(), ...committed])].filter(differs);
  if (stale.length > 0) {
    process.stderr.write(`web/dist does not match its source (${stale.join(", ")}); run npm run build\n`);
    process.exitCode = 1;
  }
} else {
  mkdirSync("dist", { recursive: true });
  for (const [name, bytes] of await bundle()) writeFileSync(`dist/${name}`, bytes);
}
