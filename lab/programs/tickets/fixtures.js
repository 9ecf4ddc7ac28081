// The same in every run.
const VARIANTS = 256;

// Gives a function that draws a whole number below its argument.
function seeded(seed) {
  let state = Math.imul(seed, 0x9e3779b9);
  return function draw(below) {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return Math.floor((state / 2 ** 32) * below);
  };
}

const random = seeded(1);
const SYLLABLES = ["ka", "lo", "mi", "ren", "tas", "vo", "pel", "dur"];
const several = (length, make) => Array.from({ length }, (_, index) => make(index));
const phrase = (length) => several(length, () => several(3, () => SYLLABLES[random(8)]).join("")).join(" ");

const tickets = several(VARIANTS + 100, (id) => ({
  id,
  title: phrase(4),
  body: `## ${phrase(3)}\n\n${phrase(30)} @${phrase(1)}\n\n- **${phrase(2)}**\n- [${phrase(2)}](/t/${id})\n`,
  state: ["open", "review", "done"][random(3)],
  version: `${random(5)}.${random(20)}.${random(9)}`,
  opened: 1.7e12 + random(3e10),
  hours: 1 + random(40),
  watchers: several(10, () => random(4000)),
}));

function page(first, count) {
  return tickets.slice(first, first + count);
}

module.exports = { VARIANTS, seeded, tickets, page };
