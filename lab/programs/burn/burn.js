// Keeps a quarter of a core busy. A line of input starts a profile with that path, and an empty one ends it.
// The argument is the time between samples, in microseconds.
const { writeFileSync } = require("node:fs");
const { Session } = require("node:inspector");
const { createInterface } = require("node:readline");

function work() {
  const counts = new Map();
  for (let number = 0; number < 2000; number++) counts.set(`key${(number * 31) % 997}`, number);
}

function pace() {
  let ahead = 0;
  while (ahead < 100) {
    work();
    const { user, system } = process.cpuUsage();
    ahead = ((user + system) / 1000) * 4 - performance.now();
  }
  setTimeout(pace, ahead);
}

const session = new Session();
session.connect();
session.post("Profiler.enable");
session.post("Profiler.setSamplingInterval", { interval: Number(process.argv[2]) });
let path;
createInterface({ input: process.stdin }).on("line", (line) => {
  if (line) session.post("Profiler.start");
  else session.post("Profiler.stop", (_, { profile }) => writeFileSync(path, JSON.stringify(profile)));
  path = line;
  console.log("done");
});
pace();
