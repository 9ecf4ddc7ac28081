// The parts that need no browser: editing selectors, formats, and the layout of a wait-for graph.

import assert from "node:assert/strict";
import { test } from "node:test";

import { amount, percent, points, shortName } from "../src/format";
import { layOut, type Link } from "../src/pages/waits";
import { and, call, matcher, setting, valueOf } from "../src/selector";

test("selectors join and change without breaking quotes or braces", () => {
  assert.equal(and('{a="x,y", b=~"c{2}"}', "", "from=-1h,"), 'a="x,y", b=~"c{2}", from=-1h');
  assert.equal(setting("a='1,type=2', type=cpu", "type", "wall"), "a='1,type=2', type=wall");
  assert.equal(and("owner=o'brien", "b=1"), "owner=o'brien, b=1");
  for (const value of ["", 'a"b', "a\\", "a\\nb\n", "{a,b}", " a "])
    assert.equal(valueOf(matcher("k", value), "k"), value);
  assert.equal(call("top", "a='b'", null, 1), "top('a=''b''', NULL, 1)");
});

test("figures are in their own unit, and a small share is never zero", () => {
  const amounts = [amount(1.5e9, "nanoseconds"), amount(3 << 20, "bytes"), amount(1_250_000, "samples")];
  assert.deepEqual(amounts, ["1.5 s", "3 MiB", "1.25M"]);
  assert.deepEqual([percent(0.00003), points(-0.052)], ["0.003%", "−5.20 pp"]);
  assert.deepEqual(["a.b.C.<init>", "std::sort", "main.run"].map(shortName), ["C.<init>", "std::sort", "main.run"]);
});

function link(id: number, waitsFor: number | null, kind: Link["kind"] = "open"): Link {
  const lock = { lock_id: String(waitsFor), lock_class: "Lock", waiter_site: "take", holder_site: null };
  const thread = { thread: "twin", thread_id: id, waits_for: null, waits_for_id: waitsFor };
  return { chain: 1, kind, deadlocked: kind === "deadlock", ...thread, ...lock };
}

test("a cycle comes first, like waiters share a box, and an unseen holder gets one", () => {
  const { boxes } = layOut([link(9, null), link(1, 2, "deadlock"), link(2, 1, "deadlock"), link(3, 1), link(4, 1)]);
  const described = boxes.map((box) => `${box.column},${box.row}: ${box.links.map((each) => each.thread_id).join()}`);
  assert.deepEqual(described, ["0,0: 1", "1,0: 3,4", "0,1: 2", "0,2: ", "1,2: 9"]);
});

test("a very long chain is cut, and the rest is counted", () => {
  const { boxes, left } = layOut(Array.from({ length: 20_000 }, (_, id) => link(id + 1, id)));
  assert.deepEqual([boxes.length, left], [120, 20_000 - 119]);
});
