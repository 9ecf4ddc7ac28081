// The pages show the rows of `findings()` and judge nothing: what is live comes first, and blind evidence is not green.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { after, test } from "node:test";
import { gunzipSync } from "node:zlib";

import type { Page } from "playwright-core";

import {
  address,
  drop,
  eventually,
  ingest,
  launch,
  panel,
  param,
  settled,
  shows,
  sql,
  startServer,
  visit,
} from "./harness";

const [server, browser] = await Promise.all([startServer(), launch()]);
after(() => Promise.all([browser.close(), server.stop()]));

function fixture(name: string): string {
  const bytes = readFileSync(`tests/fixtures/${name}`);
  return (name.endsWith(".gz") ? gunzipSync(bytes) : bytes).toString();
}

type Thread = [name: string, state: string, ...stackLines: string[]];

function dump(...threads: Thread[]): string {
  const text = ([name, state, ...lines]: Thread, at: number) =>
    `"${name}" #${at + 1} prio=5 os_prio=0 tid=0x${at + 1} nid=0x${at + 1} runnable\n` +
    `   java.lang.Thread.State: ${state}\n${lines.map((line) => `\t${line}\n`).join("")}`;
  const banner = "Full thread dump OpenJDK 64-Bit Server VM (17.0.15+6 mixed mode):\n";
  return [banner, ...threads.map(text), "JNI global refs: 9, weak refs: 0\n"].join("\n");
}

function times<Item>(count: number, item: (at: number) => Item): Item[] {
  return Array.from({ length: count }, (_, at) => item(at));
}

const frame = (name: string) => `at com.shop.${name}(Shop.java:1)`;
const holds = (lock: number) => `- locked <0x${lock}> (a com.shop.Ledger)`;
const wants = (lock: number) => `- waiting to lock <0x${lock}> (a com.shop.Ledger)`;
const BLOCKED = "BLOCKED (on object monitor)";

const HEALTHY = dump(["main", "RUNNABLE", frame("Shop.serve")]);
const DEADLOCK = dump(
  ["debit", BLOCKED, frame("Bank.debit"), wants(1), holds(2)],
  ["credit", BLOCKED, frame("Bank.credit"), wants(2), holds(1)],
);
const CONVOY = dump(
  ["holder", "RUNNABLE", frame("Ledger.flush"), holds(1)],
  ...times<Thread>(8, (at) => [`worker-${at}`, BLOCKED, frame("Ledger.post"), wants(1)]),
);
const MOSTLY_IDLE = dump(
  ...times<Thread>(3, (at) => [`busy-${at}`, "RUNNABLE", frame("Cart.price")]),
  ["other", "RUNNABLE", frame("Cart.ship")],
  ...times<Thread>(6, (at) => [
    `pool-1-thread-${at}`,
    "WAITING (parking)",
    "at jdk.internal.misc.Unsafe.park(Native Method)",
    "at java.util.concurrent.LinkedBlockingQueue.take(LinkedBlockingQueue.java:435)",
    "at java.util.concurrent.ThreadPoolExecutor.getTask(ThreadPoolExecutor.java:1062)",
  ]),
);

/** Uploads that are sent together may be stored apart. */
function stored(condition: string, n: number): Promise<void> {
  const query = `SELECT count(*) AS n FROM profiles WHERE ${condition}`;
  return eventually(async () => assert.deepEqual(await sql(server, query), [{ n }]));
}

async function findings(page: Page, status: string): Promise<string[]> {
  await settled(page);
  return panel(page, "Findings").locator(`li.${status}`).allTextContents();
}

function serviceRow(page: Page, service: string) {
  return panel(page, "Services")
    .getByRole("row")
    .filter({ has: page.getByRole("link", { name: service, exact: true }) });
}

test("a dump that could hide a deadlock is undecided, with advice, and only one that could show it is green", async () => {
  for (const [name, advice] of [
    ["read-to-write-upgrade.txt", /Take another dump/],
    ["dump-to-file-jdk21.json", /Capture jcmd PID Thread\.print -l/],
  ] as const) {
    await visit(browser, server, "sql", async (page) => {
      await drop(page, { [name]: fixture(name) });
      await shows(panel(page, "Findings"), "a deadlock cannot be ruled out");
      assert.match((await findings(page, "undecided"))[0] ?? "", advice);
      assert.doesNotMatch((await findings(page, "clear")).join(), /deadlock/i);
      await page.getByRole("link", { name: "All dumps" }).click();
      await panel(page, "Dumps").waitFor();
      await shows(panel(page, "Findings"), "deadlock undecided");
    });
  }
  await visit(browser, server, "sql", async (page) => {
    await drop(page, { "healthy.txt": HEALTHY });
    await shows(panel(page, "Findings").locator(".badge.good"), "no deadlock");
  });
});

test("both cycles of a dump are drawn, above their many waiters", () =>
  visit(browser, server, "sql", async (page) => {
    await drop(page, { "stuck.txt": fixture("two-cycles-many-waiters.txt.gz") });
    const graph = panel(page, "Wait-for graph");
    await shows(graph, "on a cycle");
    assert.equal(await graph.locator(".box.cycle").count(), 4);
    assert.equal(await graph.locator(".arrow.cycle").count(), 4);
    assert.equal(await graph.locator(".box").first().getAttribute("class"), "box cycle ");
  }));

test("a release that was rolled back is not the current one, and its regression has ended", async () => {
  const send = (release: string, minutes: number, slow: number) =>
    Promise.all(
      ["a", "b", "c", "d"].map((host, at) =>
        ingest(
          server,
          { service: "shop", release, host, time: `-${minutes}m`, type: "cpu" },
          `main;com.shop.Cart.price ${slow + 7 * at}\nmain;com.shop.Cart.ship ${5000 - 11 * at}\nmain;com.shop.Cart.pack 4000\n`,
        ),
      ),
    );
  for (const minutes of [130, 120]) await send("1.0", minutes, 1000);
  for (const minutes of [70, 60]) await send("2.0", minutes, 3000);
  await send("1.0", 2, 1000);
  await stored("service = 'shop'", 20);
  await visit(browser, server, address("fleet", { q: "service=shop" }), async (page) => {
    await shows(serviceRow(page, "shop"), /1\.0after 2\.0 was rolled back.*None$/);
    assert.match((await findings(page, "found")).join(), /^regression.*Cart\.price added.*rolled back.*ended/);
    await page.getByLabel("Time range").selectOption("-15m");
    assert.deepEqual(await findings(page, "found"), []);
    await shows(serviceRow(page, "shop"), "1.0after 2.0 was rolled back");
  });
});

test("a live convoy comes before an ended deadlock, and each dump is judged alone", async () => {
  await ingest(server, { service: "bank", host: "one", time: "-20h" }, DEADLOCK);
  await ingest(server, { service: "bank", host: "one", time: "-4m" }, HEALTHY);
  await ingest(server, { service: "bank", host: "two", time: "-3m" }, CONVOY);
  await stored("service = 'bank'", 3);
  await visit(browser, server, address("fleet", { q: "service=bank" }), async (page) => {
    const [first = "", second = "", ...rest] = await findings(page, "found");
    assert.match(first, /^contention.*8 threads wait.* on host two.*Ledger\.flush.*ongoing/);
    assert.match(second, /^deadlock.*were deadlocked.*ended/);
    assert.deepEqual(rest, []);
    assert.deepEqual(await serviceRow(page, "bank").locator(".badge").allTextContents(), [
      "contention",
      "thread leak undecided",
      "cpu spin undecided",
    ]);

    await page.getByRole("link", { name: "Evidence" }).first().click();
    await shows(panel(page, "Result"), "worker-7");
    await page.goBack();
    await page.getByRole("link", { name: "See the cycle" }).click();
    await shows(panel(page, "Wait-for graph"), "on a cycle");
    assert.match((await findings(page, "found")).join("|"), /^deadlock[^|]*Bank\.credit[^|]*$/);
  });
});

test("an exhausted pool is on the fleet's page, and leads to the dump that shows its holders", async () => {
  await ingest(
    server,
    { service: "pooled", time: "-2m" },
    fixture("../../../tests/cli/fixtures/dumps/connections-held.txt.gz"),
  );
  await visit(browser, server, address("fleet", { q: "service=pooled" }), async (page) => {
    const answer = /^resource.pool.exhausted.*Hikari's pool is exhausted.*5 holders are in \S*PaymentClient\.charge/;
    assert.match((await findings(page, "found")).join("|"), answer);
    await page.getByRole("link", { name: "See the threads" }).click();
    await shows(panel(page, "Identical stacks"), "26 threads");
    assert.match((await findings(page, "found")).join("|"), answer);
  });
});

test("a deadlock in the last of 25 services is the first thing shown, and their one host counts once", async () => {
  const names = times(25, (at) => `many-${String(at + 1).padStart(2, "0")}`);
  await Promise.all(
    names.map((service) => ingest(server, { service, host: "big" }, service === "many-25" ? DEADLOCK : HEALTHY)),
  );
  await stored("host = 'big'", 25);
  await visit(browser, server, address("fleet", { q: "host=big" }), async (page) => {
    await shows(panel(page, "Findings").getByRole("listitem").first(), /^deadlock many-25 2 threads are deadlocked/);
    await shows(page.locator(".figures"), "Services25Hosts1Profiles");
    const clear = panel(page, "Findings").getByRole("listitem").filter({ hasText: "no deadlock" });
    assert.equal(await clear.getByRole("link").count(), 24);
  });
});

test("the fleet's plateau and the page that it opens both set idle threads aside, until told to keep them", async () => {
  await ingest(server, { service: "pool", time: "-1m" }, MOSTLY_IDLE);
  await visit(browser, server, address("fleet", { q: "service=pool" }), async (page) => {
    await shows(serviceRow(page, "pool"), "75.0% self, idle threads aside");
    await serviceRow(page, "pool").getByRole("link", { name: "price" }).click();
    const price = panel(page, "Plateaus").getByRole("row").filter({ hasText: "Cart.price" });
    await shows(price, "75.0%");
    await page.getByText("are set aside").waitFor();

    await page.getByLabel("Keep idle threads").check();
    assert.equal(await param(page, "idle"), "keep");
    await page.reload();
    await shows(price, "30.0%");

    await page.goto(`${server.url}/#/${address("explore", { q: "service=pool, idle=true" })}`);
    await shows(panel(page, "Plateaus").getByRole("row").nth(1), /Unsafe\.park.*100\.0%/);
    assert.equal(await page.getByLabel("Keep idle threads").count(), 0);
  });
});

test("a comparison of dumps sets idle threads aside too", () =>
  visit(browser, server, "sql", async (page) => {
    await drop(page, { "1.txt": HEALTHY, "2.txt": MOSTLY_IDLE });
    await panel(page, "Dumps").waitFor();
    await page.getByRole("link", { name: "Compare" }).click();
    const price = panel(page, "Changes").getByRole("row").filter({ hasText: "Cart.price" });
    await shows(price, "0%75.0%");
    await page.getByLabel("Keep idle threads").check();
    await shows(price, "0%30.0%");
  }));
