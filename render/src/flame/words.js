/* exported wording */

// Labels, colours and descriptions, as `look.rs` gives them to the picture that needs no script.
function wording(data, tree) {
  const { sizes } = data;
  const differential = data.base !== null;

  function withDecimals(value, least) {
    const size = Math.abs(value);
    if (size !== 0 && (size < 1e-6 || size >= 1e21)) return value.toExponential(2);
    const decimals = size !== 0 && size < 0.1 ? Math.max(least, 1 - Math.floor(Math.log10(size))) : least;
    return (value || 0).toLocaleString("en-US", { minimumFractionDigits: decimals, maximumFractionDigits: decimals });
  }

  const number = (value) => withDecimals(value, Number.isInteger(value) ? 0 : 2);
  const percent = (share) => `${Math.abs(share) >= 1e-4 ? (share * 100).toFixed(2) : withDecimals(share * 100, 2)}%`;
  const signed = (value, show) => (value > 0 ? "+" : "") + show(value);

  function amount(value) {
    const [size, word] = data.scale.find(([size]) => Math.abs(value) >= size) ?? data.scale.at(-1);
    return `${number(value / size)} ${word}`.trimEnd();
  }

  function figures([base, head]) {
    const [before, after] = tree.shares([base, head]);
    if (!differential) return `${amount(head)} (${percent(after)})`;
    const moved = signed(Math.abs(after - before) < 1e-12 ? 0 : after - before, percent);
    const change = signed(head - base, amount);
    return `${percent(before)} → ${percent(after)} (${moved}), ${amount(base)} → ${amount(head)} (${change})`;
  }

  const hasVanished = ({ total: [base, head] }) => head === 0 && base !== 0;

  function describe(frame) {
    const lines = [`total: ${figures(frame.total)}`];
    if (frame.own) lines.push(`self: ${figures(frame.own)}`);
    if (hasVanished(frame)) lines.push("vanished");
    if (frame.total[0] === 0 && frame.total[1] !== 0) lines.push("new");
    if (differential && frame.noise) lines.push("within noise");
    return lines.join("\n");
  }

  function colour(frame, bySelf) {
    if (frame.depth === 0) return "root";
    if (!differential) return `tint${data.tint[frame.name]}`;
    const [before, after] = tree.shares((bySelf && frame.own) || frame.total);
    const shade = Math.round(Math.sqrt(Math.min(Math.abs(after - before) / data.deepestChange, 1)) * sizes.shades);
    const change = shade === 0 ? "same" : `${after > before ? "up" : "down"}${shade}`;
    return (frame.noise ? "noise" : change) + (hasVanished(frame) ? " gone" : "");
  }

  // The longest start of `text` that fits in `room` columns. East Asian characters and emoji take two.
  function fitting(text, room) {
    let fitted = "";
    for (const character of text) {
      room -= character >= "\u2e80" ? 2 : 1;
      if (room < 0) break;
      fitted += character;
    }
    return fitted;
  }

  function label(frame, pixels) {
    const room = Math.floor((pixels - 2 * sizes.inset) / sizes.character);
    if (room < 3) return "";
    const name = data.names[frame.name];
    const short = name.slice(data.shortStart[frame.name]);
    return [name, short].find((text) => fitting(text, room) === text) ?? `${fitting(short, room - 1)}…`;
  }

  function note({ cells, narrow, deep }) {
    if (cells.length === 0) return "There is nothing to draw: no stack has a value above zero.";
    const leftOut = [
      [narrow, `narrower than ${sizes.narrowest} px`],
      [deep, `more than ${sizes.mostRows} frames away`],
    ]
      .filter(([count]) => count > 0)
      .map(([count, reason]) => `${number(count)} subtree${count === 1 ? "" : "s"} ${reason}`);
    return leftOut.length > 0 ? `Not drawn at this zoom, but counted in every number: ${leftOut.join(" and ")}.` : "";
  }

  const matched = (value) => `Matched ${differential ? tree.shares(value).map(percent).join(" → ") : figures(value)}`;
  return { describe, colour, label, note, matched };
}
