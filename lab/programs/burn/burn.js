// Does work at a fixed rate, so that what a profiler costs comes on top.
// A line of input starts a profile with that path, and an empty one ends it.
// The argument is the time between samples, in microseconds.
const { writeFileSync } = require("node:fs");
const { Session } = require("node:inspector");
const { createInterface } = require("node:readline");

const ROUNDS = 500;

function work() {
  const counts = new Map();
  for (let number = 0; number < 2000; number++) counts.set(`key${(number * 31) % 997}`, number);
}

function burst() {
  for (let round = 0; round < ROUNDS; round++) work();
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
setInterval(burst, 300);
