/* exported callTree */

// The whole tree, and the frames of its two views. A frame's children are worked out when it is first drawn.
// Values are [base, head] pairs; a plain tree has the same on both sides.
function callTree(data) {
  const { names, name, parent, head } = data;
  const base = data.base ?? head;
  const count = name.length;
  const noise = new Set(data.noise);
  const whole = [base.total[0], head.total[0]];
  const rank = new Int32Array(names.length);
  data.alphabetical.forEach((which, place) => (rank[which] = place));

  const ownWidth = new Float64Array(count);
  for (const side of [base, head]) {
    const sum = side.own.reduce((sum, value) => sum + Math.max(value, 0), 0);
    if (sum > 0) side.own.forEach((value, node) => (ownWidth[node] += Math.max(value, 0) / sum));
  }
  const totalWidth = ownWidth.slice();
  const size = new Int32Array(count).fill(1);
  for (let node = count - 1; node > 0; node--) {
    totalWidth[parent[node]] += totalWidth[node];
    size[parent[node]] += size[node];
  }

  const upright = (node, above) => ({
    node,
    above,
    depth: above ? above.depth + 1 : 0,
    name: name[node],
    width: totalWidth[node],
    own: [base.own[node], head.own[node]],
    total: [base.total[node], head.total[node]],
    noise: noise.has(node),
  });

  function callees(frame) {
    const found = [];
    const end = frame.node + size[frame.node];
    for (let child = frame.node + 1; child < end; child += size[child]) found.push(upright(child, frame));
    return found;
  }

  // An inverted frame holds the stacks that pass through it: each one's leaf, and its next node towards the root.
  function callers(frame) {
    const found = new Map();
    frame.leaves.forEach((leaf, at) => {
      const node = frame.next[at];
      if (node === 0) return;
      let caller = found.get(name[node]);
      if (!caller) {
        caller = { above: frame, depth: frame.depth + 1, name: name[node], width: 0, total: [0, 0], noise: true };
        found.set(name[node], Object.assign(caller, { leaves: [], next: [] }));
      }
      caller.width += ownWidth[leaf];
      caller.total[0] += base.own[leaf];
      caller.total[1] += head.own[leaf];
      caller.noise &&= noise.has(leaf);
      caller.leaves.push(leaf);
      caller.next.push(parent[node]);
    });
    frame.leaves = frame.next = null;
    return [...found.values()].sort((a, b) => rank[a.name] - rank[b.name]);
  }

  const children = (frame) => (frame.children ??= frame.own ? callees(frame) : callers(frame));

  function root(inverted) {
    if (!inverted) return upright(0, null);
    const leaves = [...name.keys()].filter((node) => base.own[node] !== 0 || head.own[node] !== 0);
    return { depth: 0, name: name[0], width: totalWidth[0], total: whole, noise: false, leaves, next: leaves };
  }

  // Places what can be seen when `focus` fills the width, after as many of its ancestors as make sense.
  function layout(focus, pixels) {
    const { narrowest, mostRows } = data.sizes;
    const placed = { cells: [], narrow: 0, deep: 0, rows: 0 };
    if (focus.width <= 0) return placed;
    const ancestors = focus.depth < mostRows / 2 ? focus.depth : 10;
    for (let row = ancestors - 1, frame = focus.above; row >= 0; row--, frame = frame.above) {
      placed.cells.unshift({ frame, row, x: 0, width: pixels, ancestor: true });
    }
    const pending = [{ frame: focus, row: ancestors, x: 0, width: pixels }];
    while (pending.length > 0) {
      const cell = pending.pop();
      if (cell.width < narrowest) {
        if (cell.width > 0) placed.narrow++;
      } else if (cell.row - ancestors > mostRows) {
        placed.deep++;
      } else {
        placed.cells.push(cell);
        placed.rows = Math.max(placed.rows, cell.row + 1);
        let x = cell.x;
        const next = children(cell.frame).map((frame) => {
          const child = { frame, row: cell.row + 1, x, width: (frame.width / focus.width) * pixels };
          x += child.width;
          return child;
        });
        while (next.length > 0) pending.push(next.pop());
      }
    }
    return placed;
  }

  // Which names match, and the value of the stacks that hold one. A stack counts once, however often it matches.
  function search(matches) {
    const hits = names.map(matches);
    const value = [0, 0];
    for (let node = 1; node < count; node += hits[name[node]] ? size[node] : 1) {
      if (!hits[name[node]]) continue;
      value[0] += base.total[node];
      value[1] += head.total[node];
    }
    return { hits, value };
  }

  const shares = (value) => value.map((part, side) => (whole[side] === 0 ? 0 : part / whole[side]));
  return { root, layout, search, shares };
}
