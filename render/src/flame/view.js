/* global callTree, wording */

// Draws a picture and answers the pointer and the keyboard. Names only ever reach the page as text nodes.

const SVG = "http://www.w3.org/2000/svg";
const HTML = "http://www.w3.org/1999/xhtml";

function add(parent, space, tag, attributes = {}, text = "") {
  const element = document.createElementNS(space, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return parent.appendChild(element);
}

// Case matters only once the pattern has a capital. What is not a regular expression is looked for as it stands.
function matcher(pattern) {
  try {
    const expression = new RegExp(pattern, /[A-Z]/.test(pattern) ? "" : "i");
    return (name) => expression.test(name) || name.includes(pattern);
  } catch {
    return (name) => name.includes(pattern);
  }
}

function addTools(header, differential) {
  const box = add(header, SVG, "foreignObject", { y: 8, height: 30 });
  const bar = add(box, HTML, "div", { class: "tools" });
  const button = (text, title) => add(bar, HTML, "button", { type: "button", title }, text);
  return {
    box,
    matched: add(bar, HTML, "output"),
    search: add(bar, HTML, "input", { type: "search", placeholder: "Search by regex  ( / )", "aria-label": "Search" }),
    bySelf: differential ? button("Colour by self", "Colour by the change in a frame's own share (s)") : null,
    invert: button("Invert", "Start from the leaves and merge their callers (i)"),
    reset: button("Reset", "Zoom out and clear the search (Esc)"),
  };
}

function addTooltip(svg) {
  const box = add(svg, SVG, "foreignObject", { class: "tip", height: 1, display: "none" });
  const card = add(box, HTML, "div", { class: "card" });
  const [title, body] = [add(card, HTML, "b"), add(card, HTML, "span")];
  return {
    hide: () => box.setAttribute("display", "none"),
    show(event, name, details) {
      const picture = svg.getBoundingClientRect();
      [title.textContent, body.textContent] = [name, details];
      box.setAttribute("width", Math.min(640, picture.width - 8));
      box.removeAttribute("display");
      const { width, height } = card.getBoundingClientRect();
      const fitsBelow = event.clientY + 18 + height < Math.min(picture.bottom, innerHeight);
      box.setAttribute("height", height);
      box.setAttribute("x", Math.max(4, Math.min(event.clientX - picture.left + 12, picture.width - width - 4)));
      box.setAttribute("y", Math.max(0, event.clientY - picture.top + (fitsBelow ? 18 : -height - 10)));
    },
  };
}

function enliven(svg, alone) {
  const part = (selector) => svg.querySelector(selector);
  const data = JSON.parse(part("metadata").textContent);
  const { sizes } = data;
  const differential = data.base !== null;
  const tree = callTree(data);
  const words = wording(data, tree);
  const tools = addTools(part(".header"), differential);
  const tip = addTooltip(svg);
  const frameOf = new WeakMap();
  // `rows` only grows while zooming, so that frames stay under the pointer.
  const view = { inverted: data.inverted, root: tree.root(data.inverted), rows: 0, bySelf: false, hits: null };
  view.focus = view.root;

  function drawCell({ frame, row, x, width, ancestor }, into) {
    const hit = view.hits?.[frame.name] && frame.depth > 0;
    const faded = view.hits ? !hit : ancestor;
    const marks = (hit && !differential ? " match" : "") + (faded ? " faded" : "");
    const group = add(into, SVG, "g", { class: words.colour(frame, view.bySelf) + marks });
    const left = sizes.margin + x;
    const y = sizes.header + (view.inverted ? row : view.rows - 1 - row) * sizes.row;
    const shown = width - Math.min(width / 4, 1);
    add(group, SVG, "rect", { x: left.toFixed(1), y, width: shown.toFixed(1), height: sizes.row - 1, rx: 2 });
    const label = words.label(frame, width);
    if (label) add(group, SVG, "text", { x: (left + sizes.inset).toFixed(1), y: y + sizes.row - 5.5 }, label);
    frameOf.set(group, frame);
  }

  function draw() {
    const width = Math.max(svg.getBoundingClientRect().width, 200);
    const placed = tree.layout(view.focus, width - 2 * sizes.margin);
    const grown = view.rows > 0 ? Math.max(placed.rows - view.rows, 0) : 0;
    view.rows = Math.max(view.rows, placed.rows);
    const bottom = sizes.header + view.rows * sizes.row;
    const cells = document.createDocumentFragment();
    for (const cell of placed.cells) drawCell(cell, cells);
    part(".frames").replaceChildren(cells);
    part(".note").textContent = words.note(placed);
    part(".footer").setAttribute("transform", `translate(${sizes.margin} ${bottom})`);
    svg.setAttribute("height", bottom + sizes.footer);
    if (!view.inverted && grown > 0) scrollBy(0, grown * sizes.row);

    tools.box.setAttribute("width", width - sizes.margin);
    tools.invert.setAttribute("aria-pressed", view.inverted);
    tools.bySelf?.setAttribute("aria-pressed", view.bySelf && !view.inverted);
    tools.bySelf?.toggleAttribute("disabled", view.inverted);
    tools.reset.disabled = view.focus === view.root && !view.hits;
    tip.hide();
    keepHeaderInSight();
  }

  function keepHeaderInSight() {
    const { top, height } = svg.getBoundingClientRect();
    const offset = Math.max(0, Math.min(-top, height - sizes.header - sizes.footer));
    part(".header").setAttribute("transform", `translate(0 ${offset})`);
  }

  // A tall picture would otherwise leave the reader looking at the tips of its thinnest towers.
  function showRoot() {
    const { top, bottom } = svg.getBoundingClientRect();
    scrollBy(0, view.inverted || bottom < 0 ? Math.min(top, 0) : Math.max(bottom - innerHeight, 0));
  }

  function search() {
    const found = tools.search.value ? tree.search(matcher(tools.search.value)) : null;
    view.hits = found?.hits;
    tools.matched.textContent = found ? words.matched(found.value) : "";
    draw();
  }

  function reset() {
    Object.assign(view, { focus: view.root, rows: 0 });
    tools.search.value = "";
    svg.focus({ preventScroll: true });
    search();
  }

  function invert() {
    const root = tree.root(!view.inverted);
    Object.assign(view, { inverted: !view.inverted, root, focus: root, rows: 0 });
    draw();
    showRoot();
  }

  function recolour() {
    view.bySelf = !view.bySelf;
    draw();
  }

  const pointedAt = (event) => frameOf.get(event.target.parentNode);
  svg.addEventListener("click", (event) => {
    const frame = pointedAt(event);
    if (!frame) return;
    view.focus = frame;
    draw();
    // Far from the root the ancestors are left out, which moves the frame that was clicked.
    if (frame.depth >= sizes.mostRows / 2) showRoot();
  });
  svg.addEventListener("pointermove", (event) => {
    const frame = pointedAt(event);
    if (frame) tip.show(event, data.names[frame.name], words.describe(frame));
    else tip.hide();
  });
  svg.addEventListener("pointerleave", tip.hide);
  tools.search.addEventListener("input", search);
  tools.bySelf?.addEventListener("click", recolour);
  tools.invert.addEventListener("click", invert);
  tools.reset.addEventListener("click", reset);

  const shortcuts = { Escape: reset, "/": () => tools.search.select(), i: invert, s: recolour };
  (alone ? document : svg).addEventListener("keydown", (event) => {
    const typing = event.target === tools.search && event.key !== "Escape";
    if (typing || event.ctrlKey || event.metaKey || event.altKey || !shortcuts[event.key]) return;
    event.preventDefault();
    if (event.key === "/") tools.search.focus();
    shortcuts[event.key]();
  });
  addEventListener("scroll", keepHeaderInSight, { passive: true });

  svg.classList.add("live");
  svg.setAttribute("tabindex", 0);
  svg.removeAttribute("viewBox");
  draw();
  let drawnWidth = svg.getBoundingClientRect().width;
  // Also notices a picture that was hidden, say in a closed <details>, coming into view.
  new ResizeObserver(() => {
    const { width } = svg.getBoundingClientRect();
    if (width !== drawnWidth) requestAnimationFrame(draw);
    drawnWidth = width;
  }).observe(svg.parentElement ?? part(".paper"));
  if (alone) showRoot();
}

for (const svg of document.querySelectorAll(".tepui-flame:not(.live)")) {
  enliven(svg, svg === document.documentElement || svg === document.body?.firstElementChild);
}
