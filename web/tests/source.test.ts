// A regression leads to its commit and its line, and a repository's text stays text.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";

import { address, ingest, launch, panel, shows, startServer, visit } from "./harness";

const MARKUP = "<img src=x onerror=alert(1)>";
const repo = mkdtempSync(join(tmpdir(), "tepui-repo-"));

function git(...words: string[]): void {
  const env = { ...process.env, GIT_CONFIG_GLOBAL: "/dev/null" };
  execFileSync("git", ["-C", repo, "-c", "user.name=Bot", "-c", "user.email=a@b.c", ...words], { env });
}

git("init", "-q");
for (const [subject, log, body, tag] of [
  ["Start", "1", "item.price", "v1"],
  [`Look prices up ${MARKUP}`, "1", `lookup("${MARKUP}")`, "between"],
  ["Log more", "2", `lookup("${MARKUP}")`, "v2"],
] as const) {
  writeFileSync(join(repo, "cart.py"), `def price(item):\n    log(${log})\n    return ${body}\n`);
  git("add", "-A");
  git("commit", "-qm", subject);
  git("tag", tag);
}

const [server, browser] = await Promise.all([startServer(["--repo", `shop=${repo}`]), launch()]);
after(async () => {
  await Promise.all([browser.close(), server.stop()]);
  rmSync(repo, { recursive: true });
});

const others = Array.from({ length: 20 }, (_, at) => `main (app.py:2);step${at} (app.py:${10 + at}) 1000\n`).join("");
for (const [release, cost] of Object.entries({ 1: 300, 2: 3000 })) {
  for (const host of ["a", "b", "c", "d"]) {
    await ingest(server, { service: "shop", release, host }, `${others}main (app.py:3);price (cart.py:3) ${cost}\n`);
  }
}

test("a comparison opens on its first regression's commits and lines", async () => {
  await visit(browser, server, address("compare", { base: "release=1", head: "release=2" }), async (page) => {
    const source = panel(page, "Source");
    await shows(source.getByRole("group", { name: "Commits" }).locator("tbody tr").first(), `Look prices up ${MARKUP}`);
    await shows(source.locator("tr.added"), /13\.0.*%3\+ +return lookup\("<img/);
    await shows(source.locator("tr.removed"), "item.price");
    assert.equal(await source.locator("img").count(), 0);
  });
});

test("a function is shown as its release had it", async () => {
  await visit(browser, server, address("explore", { q: "service=shop,release=1", fn: "price" }), async (page) => {
    await shows(panel(page, "Source").getByRole("row"), /1\.\d+%3 +return item\.price/);
  });
});
