// Uses the flame graphs as a reader would. The Rust test `pictures_work_in_a_browser` writes them and runs this.

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { after, before, test } from "node:test";
import { pathToFileURL } from "node:url";
import { chromium } from "playwright-core";

const HOSTILE = String.raw`</script><img src=x onerror=alert(1)>]]>&amp;"';\u{0}\n\u{1b}\u{202e}\u{ffff}线程`;
let browser;

before(async () => {
  const names = ["chromium", "chromium-browser", "google-chrome"];
  const places = process.env.PATH.split(delimiter).flatMap((folder) => names.map((name) => join(folder, name)));
  const executablePath = process.env.CHROMIUM ?? places.find(existsSync);
  assert.ok(executablePath, "put chromium on PATH, or name it in CHROMIUM");
  browser = await chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
});

after(() => browser?.close());

// Fails the test if the page throws, opens a dialog or asks for any other file.
async function open(context, name, javaScriptEnabled = true) {
  const page = await browser.newPage({ viewport: { width: 1200, height: 700 }, javaScriptEnabled });
  page.setDefaultTimeout(120_000);
  const url = pathToFileURL(join(process.env.PICTURES, name)).href;
  const surprises = [];
  page.on("pageerror", (error) => surprises.push(error.message));
  page.on("dialog", (dialog) => surprises.push(dialog.message()) && dialog.dismiss());
  page.on("request", (request) => request.url() === url || surprises.push(request.url()));
  context.after(async () => {
    await page.close();
    assert.deepEqual(surprises, []);
  });
  await page.goto(url);
  return page;
}

const frame = (scope, label) =>
  scope.locator(".frames g").filter({ has: (scope.page?.() ?? scope).getByText(label, { exact: true }) });
const labels = (scope) => scope.locator(".frames text").allTextContents();
const text = (scope, selector) => scope.locator(selector).textContent();
const press = (scope, label) => scope.locator("button", { hasText: label }).click();

async function hover(page, target) {
  await target.hover();
  return `${await text(page, ".card b")}\n${await text(page, ".card span")}`;
}

for (const name of ["shop.svg", "shop.html"]) {
  test(`${name}: hover, zoom, search, invert and reset`, async (context) => {
    const page = await open(context, name);
    const start = await labels(page);
    assert.equal(
      await hover(page, frame(page, "com.shop.Cart.total")),
      "com.shop.Cart.total\ntotal: 5,000 samples (50.00%)\nself: 1,000 samples (10.00%)",
    );
    assert.ok((await hover(page, page.locator(".frames g").nth(2))).startsWith(`${HOSTILE}\n`));
    assert.equal(await text(page, ".title"), HOSTILE);
    assert.equal(await page.locator("img, parsererror").count(), 0);

    assert.match(await text(page, ".note"), /1 subtree narrower than 0.5 px/);
    await page.locator(".frames g").last().click();
    assert.deepEqual(await labels(page), ["all", "main", "rare", "rarer"]);
    await page.keyboard.press("Escape");
    assert.deepEqual(await labels(page), start);

    // Recursion counts once, and so does a frame that is too narrow to draw.
    await page.keyboard.press("/");
    await page.keyboard.type("walk|rarer$|xis");
    assert.equal(await text(page, "output"), "Matched 1,003 samples (10.03%)");
    assert.equal(await page.locator(".match").count(), 2);
    await page.keyboard.press("Escape");
    await page.keyboard.type("/alert(");
    assert.equal(await text(page, "output"), "Matched 1,000 samples (10.00%)");
    await press(page, "Reset");

    await page.keyboard.press("i");
    const merged = await hover(page, frame(page, "com.shop.Price.round"));
    assert.equal(merged, "com.shop.Price.round\ntotal: 4,000 samples (40.00%)");

    await page.setViewportSize({ width: 800, height: 700 });
    await page.locator('.frames .root rect[width="775.0"]').waitFor();
  });
}

for (const name of ["shop.svg", "inverted.svg", "change.svg"]) {
  test(`${name}: says the same with scripts off`, async (context) => {
    const [still, live] = [await open(context, name, false), await open(context, name)];
    const shapes = (page) =>
      page.locator(".frames rect").evaluateAll((rects) =>
        rects.map((rect) => [
          rect.parentNode.getAttribute("class"),
          rect.nextSibling?.textContent,
          ...["x", "y", "width"].map((attribute) => rect.getAttribute(attribute)),
        ]),
      );
    assert.deepEqual(await shapes(still), await shapes(live));
    assert.equal(await text(still, ".note"), await text(live, ".note"));
    assert.equal(await still.locator("button").count(), 0);
    const titles = await still.locator(".frames title").allTextContents();
    assert.ok(titles.length > 5);
    for (const [at, title] of titles.entries()) {
      assert.equal(await hover(live, live.locator(".frames g").nth(at)), title);
    }
  });
}

test("a comparison shows growth in a caller, what vanished, and noise", async (context) => {
  const page = await open(context, "change.svg");
  const colours = () =>
    Promise.all(["checkout", "price", "legacy", "wobble"].map((name) => frame(page, name).getAttribute("class")));
  assert.deepEqual(await colours(), ["up6", "up6", "down6 gone", "noise"]);
  assert.match(await hover(page, frame(page, "price")), /total: 10.00% → 30.00% \(\+20.00%\), 1 s → 6 s \(\+5 s\)/);
  await press(page, "Colour by self");
  assert.deepEqual(await colours(), ["same", "up6", "down6 gone", "noise"]);
  await page.locator("input").fill("legacy");
  assert.equal(await text(page, "output"), "Matched 20.00% → 0.00%");
});

test("pictures that share a page leave each other alone", async (context) => {
  const page = await open(context, "report.html");
  const [first, second] = await page.locator(".tepui-flame").all();
  assert.match(await text(first, ".footer"), /The smallest 7 frames of 12 are merged/);
  await frame(first, "score").click();
  await frame(second, "price").click();
  await page.keyboard.press("Escape");
  assert.deepEqual(await labels(first), ["all", "main", "com.shop.Search.rank", "score"]);
  assert.ok((await labels(second)).includes("legacy"));
});

test("100,000 frames, 65,000 deep, can be searched, zoomed and inverted", async (context) => {
  const page = await open(context, "huge.svg");
  assert.match(await text(page, ".note"), /34,999 subtrees narrower .* and 1 subtree more than 400 frames away/);
  await page.locator(".frames g").last().click();
  assert.match(await hover(page, page.locator(".frames g").nth(11)), /total: 64,600 samples/);
  await page.locator("input").fill("^leaf");
  assert.equal(await text(page, "output"), "Matched 34,999 samples (35.00%)");
  await press(page, "Invert");
  assert.match(await hover(page, page.locator(".frames g").nth(2)), /total: 64,999 samples/);
});
