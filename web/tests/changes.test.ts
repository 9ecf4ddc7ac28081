// A change that no release announces is a finding, and a mark on the timelines.

import assert from "node:assert/strict";
import { after, test } from "node:test";

import { address, eventually, flame, launch, onFlame, panel, param, shows, sql, startServer, visit } from "./harness";

const [server, browser] = await Promise.all([startServer(), launch()]);
after(() => Promise.all([browser.close(), server.stop()]));

// A step within a weekend is confirmed only by the week before, and this runs on any day.
const HOURS = 200;
const STEP_HOUR = HOURS - 20;
const START = (Math.floor(Date.now() / 3_600_000) - HOURS) * 3_600_000;

function profile(hour: number): string {
  const costs = Array.from({ length: 10 }, (_, at) => (at === 0 && hour >= STEP_HOUR ? 1500 : 1000));
  return costs.map((cost, at) => `com.shop.Main.loop;com.shop.Task.run${at} ${cost + ((hour * at) % 7)}\n`).join("");
}

test("a step is marked at its time, and leads to its function", async () => {
  for (let hour = 0; hour < HOURS; hour++) {
    const time = new Date(START + hour * 3_600_000).toISOString();
    const upload = `${server.url}/api/v1/ingest?service=shop&host=a&time=${time}`;
    assert.ok((await fetch(upload, { method: "POST", body: profile(hour) })).ok);
  }
  await eventually(async () => assert.deepEqual(await sql(server, "SELECT count(*) n FROM profiles"), [{ n: HOURS }]));
  const day = new Date(START + STEP_HOUR * 3_600_000).toISOString();
  const mark = new RegExp(`step \\+[45]\\.\\d+% at ${day.slice(0, 10)} ${day.slice(11, 16)}`);

  await visit(browser, server, address("explore", { q: "service=shop", from: "-2d" }), async (page) => {
    const timeline = panel(page, "Timeline");
    await timeline.getByRole("img", { name: mark }).waitFor();
    await shows(timeline.getByRole("group", { name: "Changes" }), /step \+[45]\.\d+% in Task\.run0/);
    await timeline.getByRole("link", { name: /Task\.run0/ }).click();
    assert.equal(await param(page, "fn"), "com.shop.Task.run0");
    await panel(page, "Function").getByRole("img", { name: mark }).waitFor();

    await page.getByRole("link", { name: "Changes", exact: true }).click();
    await shows(panel(page, "Changes").getByRole("row"), /Task\.run0shopstep/);
    await panel(page, "Change").getByRole("img", { name: mark }).waitFor();
    await flame(page).hover(await onFlame(page, 0.05, 2));
    await shows(page.getByRole("tooltip"), /Task\.run0 Total (9\.9\d|10\.0)% → 14\.\d%/);

    await page.getByRole("link", { name: "Fleet" }).click();
    await panel(page, "Findings")
      .locator("li.found")
      .getByRole("img", { name: /^History: Its share/ })
      .waitFor();
  });
});
