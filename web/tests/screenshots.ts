// Saves a picture of every page on the demo fleet, in both themes: npm run screenshots -- FOLDER [URL [PATTERN]]

import { join } from "node:path";

import { address, launch, type Server, settled, sql, startDemo, visit } from "./harness";

const [folder = "out", url, pattern = ""] = process.argv.slice(2);
const server: Server = url ? { url, stop: () => Promise.resolve() } : await startDemo();
const browser = await launch();
const [deadlock] = await sql(server, "SELECT dump_id FROM lock_chains('') WHERE deadlocked LIMIT 1");
const ROUTES = {
  fleet: "fleet",
  explore: address("explore", { q: "service=checkout", split: "release" }),
  function: address("explore", { q: "service=checkout", split: "release", fn: "com.shop.checkout.Pricing.total" }),
  compare: address("compare", { q: "service=checkout" }),
  choose: "compare",
  locks: "locks",
  dump: address("dump", { id: String(deadlock?.dump_id) }),
  memory: "memory",
  reports: "reports",
  sql: "sql",
};

for (const [name, route] of Object.entries(ROUTES).filter(([each]) => new RegExp(pattern).test(each))) {
  await visit(browser, server, route, async (page) => {
    for (const colorScheme of ["light", "dark"] as const) {
      await page.emulateMedia({ colorScheme });
      await settled(page);
      await page.screenshot({ path: join(folder, `${name}-${colorScheme}.png`), fullPage: true });
    }
  });
}
await browser.close();
await server.stop();
