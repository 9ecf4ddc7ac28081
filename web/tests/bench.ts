// Times drawing and zooming a tree of 111,111 frames, none of them pruned: npm run bench

import { address, bushyProfile, flame, ingest, launch, settled, startServer, visit } from "./harness";

const ZOOMS = 40;

const [server, browser] = await Promise.all([startServer(), launch()]);
await ingest(server, { service: "large" }, bushyProfile(10, 5));
await visit(browser, server, address("explore", { nodes: "200000" }), async (page) => {
  // The loading bar would count its every frame while the server works.
  await page.emulateMedia({ reducedMotion: "reduce" });
  const devtools = await page.context().newCDPSession(page);
  // Thread time leaves out what other processes take.
  await devtools.send("Performance.enable", { timeDomain: "threadTicks" });
  const busy = async () => {
    const { metrics } = await devtools.send("Performance.getMetrics");
    return 1000 * (metrics.find((metric) => metric.name === "TaskDuration")?.value ?? NaN);
  };
  await flame(page).waitFor();
  await settled(page);
  console.log(`load: ${(await busy()).toFixed(0)} ms of the main thread, for the whole page`);

  const times: number[] = [];
  for (let zoom = 0; zoom < ZOOMS; zoom++) {
    const path = zoom % 2 === 0 ? [`app.Level0.call${zoom % 10}`] : [];
    const before = await busy();
    await page.evaluate(
      async (route) => {
        location.hash = `#/${route}`;
        for (let frame = 0; frame < 3; frame++) await new Promise(requestAnimationFrame);
      },
      address("explore", { nodes: "200000", zoom: JSON.stringify(path) }),
    );
    times.push((await busy()) - before);
  }
  times.sort((a, b) => a - b);
  console.log(
    `zoom: median ${times[ZOOMS / 2]?.toFixed(0) ?? ""} ms, worst ${times.at(-1)?.toFixed(0) ?? ""} ms of the main thread`,
  );
});
await browser.close();
await server.stop();
