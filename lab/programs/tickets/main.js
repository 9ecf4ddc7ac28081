// Serves seeded requests under V8's CPU profiler, and times each route. Arguments: SEED WARM_UP REQUESTS.
const fs = require("node:fs");
const { Session } = require("node:inspector/promises");
const { VARIANTS, seeded } = require("./fixtures");
const issues = require("./issues");
const pages = require("./pages");
const reports = require("./reports");

const routes = [
  ["create", 667, issues.create],
  ["list", 310, issues.list],
  ["filter", 400, issues.filter],
  ["notify", 91, issues.notify],
  ["findDuplicate", 125, issues.findDuplicate],
  ["watchers", 20, issues.watchers],
  ["affected", 16, issues.affected],
  ["move", 38, issues.move],
  ["view", 276, pages.view],
  ["paging", 263, pages.paging],
  ["callback", 325, pages.callback],
  ["workflow", 239, pages.workflow],
  ["timeline", 250, reports.timeline],
  ["billing", 17, reports.billing],
  ["board", 44, reports.board],
  ["forecast", 49, reports.forecast],
  ["serviceLevel", 566, reports.serviceLevel],
].map(([name, weight, handle]) => ({ name, weight, handle }));

// The nanoseconds that this thread has run. The kernel brings them up to date when it is asked for CPU usage.
const schedstat = fs.openSync("/proc/thread-self/schedstat");
const buffer = Buffer.alloc(64);
function threadTime() {
  process.cpuUsage();
  return parseInt(buffer.latin1Slice(0, fs.readSync(schedstat, buffer, 0, buffer.length, 0)));
}

// Gives a line for each route, with its name, requests and CPU nanoseconds. Reading the clock is slow, so requests
// come in bursts.
function serve(mix, random, count) {
  const burst = 8;
  const totals = new Map(routes.map((route) => [route, { requests: 0, nanos: 0 }]));
  let now = threadTime();
  for (let served = 0; served < count; served += burst) {
    const route = mix[(served / burst) % mix.length];
    for (let i = 0; i < burst; i++) globalThis.answer = route.handle(random(VARIANTS));
    const before = now;
    now = threadTime();
    totals.get(route).requests += burst;
    totals.get(route).nanos += now - before;
  }
  return [...totals].map(([route, { requests, nanos }]) => `${route.name}\t${requests}\t${nanos}\n`).join("");
}

async function main(seed, warmUp, requests) {
  const random = seeded(seed);
  const mix = routes.flatMap((route) => Array(Math.round((route.weight * (950 + random(101))) / 100)).fill(route));
  for (let i = mix.length - 1; i > 0; i--) {
    const other = random(i + 1);
    [mix[i], mix[other]] = [mix[other], mix[i]];
  }
  serve(mix, random, warmUp);
  const session = new Session();
  session.connect();
  await session.post("Profiler.enable");
  await session.post("Profiler.setSamplingInterval", { interval: 250 });
  await session.post("Profiler.start");
  const times = serve(mix, random, requests);
  const { profile } = await session.post("Profiler.stop");
  fs.writeFileSync("cpu.cpuprofile", JSON.stringify(profile));
  fs.writeFileSync("routes.tsv", times);
}

main(...process.argv.slice(2).map(Number));
