// Draws a dump's wait-for graph. An arrow runs from a thread to the holder of the lock that it wants.

import { useMemo } from "preact/hooks";

import { largest } from "../collections";
import { className, clipped, counted, shortName } from "../format";
import { changed, useParams } from "../route";
import { type Box, layOut, type Link } from "./waits";

const [WIDTH, HEIGHT, ACROSS, DOWN, LEFT] = [270, 54, 500, 72, 260];

function corner(box: Box, margin: number): [number, number] {
  return [margin + box.column * ACROSS, 4 + box.row * DOWN];
}

function Arrow({ from, to, margin }: { from: Box; to: Box; margin: number }) {
  const [[x, top], [holderX, holderTop]] = [corner(from, margin), corner(to, margin)];
  const [link] = from.links;
  const lock = link?.lock_class ?? "";
  const label = (labelX: number, labelY: number, gap: number) => (
    <text x={labelX} y={labelY} text-anchor="end">
      <title>{`${lock}${link?.holder_site ? `, taken in ${link.holder_site}` : ""}`}</title>
      <tspan dy={-gap}>wants {clipped(className(lock), 22)}</tspan>
      <tspan class="site" x={labelX} dy={2 * gap + 9}>
        {link?.holder_site && `taken in ${clipped(shortName(link.holder_site), 21)}`}
      </tspan>
    </text>
  );
  if (from.isOnCycle) {
    // The arrow that closes a cycle swings wider than the others, and each end has its own half of the box.
    const [y, end, swing] = top > holderTop ? [top + 12, holderTop + 42, 26] : [top + 12, holderTop + 42, 56];
    return (
      <g class="arrow cycle">
        <path d={`M${x} ${y}C${x - swing} ${y} ${x - swing} ${end} ${x - 7} ${end}`} />
        <path class="tip" d={`M${x} ${end}l-9 -5v10z`} />
        {label(x - 50, top + 24, 2)}
      </g>
    );
  }
  const [y, end, tip] = [top + HEIGHT / 2, holderTop + HEIGHT / 2, holderX + WIDTH];
  return (
    <g class="arrow">
      <path d={`M${x} ${y}H${tip + 30}V${end}H${tip + 7}`} />
      <path class="tip" d={`M${tip} ${end}l9 -5v10z`} />
      {label(x - 10, y, 6)}
    </g>
  );
}

function Node({ box, margin, doing }: { box: Box; margin: number; doing: (link: Link) => string }) {
  const { threads } = useParams();
  const [x, y] = corner(box, margin);
  const [link] = box.links;
  const ids = box.links
    .flatMap((each) => each.thread_id ?? [])
    .slice(0, 200)
    .join(",");
  const many = box.links.length > 1;
  const title = link
    ? many
      ? counted(box.links.length, "thread")
      : (link.thread ?? "An unnamed thread")
    : "No visible holder";
  const waits = link?.waiter_site ? `waits in ${shortName(link.waiter_site)}` : "waits";
  const detail = link ? (box.waitsFor ? waits : doing(link)) : "The dump does not say who has it";
  const tone = box.isOnCycle ? "cycle" : link?.deadlocked ? "behind" : box.waitsFor ? "" : "holder";
  const shape = (
    <g class={`box ${tone} ${ids && ids === threads ? "picked" : ""}`} transform={`translate(${x} ${y})`}>
      <title>
        {box.links
          .slice(0, 20)
          .map((each) => each.thread)
          .join(", ")}
      </title>
      <rect width={WIDTH} height={HEIGHT} rx={7} />
      <text class="title" x={12} y={22}>
        {clipped(title, box.isOnCycle ? 22 : 32)}
      </text>
      <text x={12} y={41}>
        {clipped(detail, 40)}
      </text>
      {box.isOnCycle && (
        <text class="mark" x={WIDTH - 10} y={21} text-anchor="end">
          on a cycle
        </text>
      )}
    </g>
  );
  return ids ? (
    <a aria-label={`${title}, ${detail}`} href={changed({ threads: ids === threads ? "" : ids, state: "", pool: "" })}>
      {shape}
    </a>
  ) : (
    shape
  );
}

/** `doing` says what a holder that waits for no lock is busy with. */
export function WaitGraph({ links, doing }: { links: Link[]; doing: (link: Link) => string }) {
  const { boxes, left } = useMemo(() => layOut(links), [links]);
  const margin = boxes.some((box) => box.isOnCycle) ? LEFT : 4;
  const width = margin + largest(boxes, (box) => box.column) * ACROSS + WIDTH + 4;
  const height = largest(boxes, (box) => box.row) * DOWN + HEIGHT + 8;
  return (
    <>
      <div class="waits">
        <svg width={width} height={height} role="group" aria-label="Threads and the locks that they wait for">
          {boxes.map(
            (box) =>
              box.waitsFor && boxes.includes(box.waitsFor) && <Arrow from={box} to={box.waitsFor} margin={margin} />,
          )}
          {boxes.map((box) => (
            <Node box={box} margin={margin} doing={doing} />
          ))}
        </svg>
      </div>
      {left > 0 && <p class="hint">{counted(left, "more thread")} did not fit. The SQL lists them all.</p>}
    </>
  );
}
