// A chart over time, drawn by uPlot: stacked bars, lines and points, with marks, a tooltip and a range to drag.

import { useLayoutEffect, useRef, useState } from "preact/hooks";
import uPlot from "uplot";

import { useCell } from "../cell";
import { largest } from "../collections";
import { clipped, dateTime, iso } from "../format";
import { isDark, themed } from "../theme";
import { Tooltip } from "./Tooltip";

export interface Series {
  label: string;
  /** The name of a colour in the style sheet. */
  colour: string;
  /** Bars stack on the bars before them. */
  kind: "bars" | "line" | "dashes" | "points";
  values: (number | null)[];
  onPick?: (() => void) | undefined;
}

export interface Mark {
  time: number;
  label: string;
  /** The name of a colour in the style sheet. */
  colour?: string;
}

export interface Plot {
  /** Seconds since 1970, rising. */
  times: number[];
  /** The seconds that a bar covers. */
  width: number;
  series: Series[];
  format: (value: number) => string;
  isBytes?: boolean;
  hideLegend?: boolean;
  marks?: Mark[];
}

interface Props {
  /** The chart is built again whenever this is a new object. */
  plot: Plot;
  label: string;
  height: number;
  onSelect?: (from: string, to: string) => void;
}

const FONT = "11px system-ui, sans-serif";
const POWERS_OF_TWO = Array.from({ length: 50 }, (_, power) => 2 ** power);

function tick(time: number, increment: number): string {
  const text = iso(time);
  return time % 86_400 === 0 || increment >= 86_400 ? text.slice(0, 10) : text.slice(11, increment < 60 ? 19 : 16);
}

function drawMarks(chart: uPlot, marks: Mark[]): void {
  const { ctx, bbox } = chart;
  const scale = devicePixelRatio;
  ctx.save();
  Object.assign(ctx, { font: FONT.replace("11", String(11 * scale)), textAlign: "left", textBaseline: "top" });
  let free = 0;
  for (const { time, label, colour = "text" } of marks.toSorted((a, b) => a.time - b.time)) {
    ctx.fillStyle = themed(colour);
    const x = Math.round(chart.valToPos(time, "x", true));
    if (x < bbox.left - 1 || x > bbox.left + bbox.width) continue;
    ctx.fillRect(x - scale, 2 * scale, scale, bbox.top + bbox.height - 2 * scale);
    if (x < free) continue;
    ctx.fillText(clipped(label, 30), x + 4 * scale, 2 * scale);
    free = x + ctx.measureText(clipped(label, 30)).width + 12 * scale;
  }
  ctx.restore();
}

function styled({ kind, colour }: Series, { times, width }: Plot): uPlot.Series {
  const stroke = themed(colour);
  if (kind === "points") return { stroke, paths: () => null, points: { show: true, size: 5, fill: stroke } };
  if (kind !== "bars") {
    const dash = kind === "dashes" ? [5, 4] : [];
    return { stroke, dash, width: 2, spanGaps: true, points: { show: kind === "line" && times.length < 30, size: 5 } };
  }
  const disp = {
    x0: { unit: 1, values: () => times },
    size: { unit: 1, values: () => times.map(() => width * 0.96) },
  } as const;
  const paths = uPlot.paths.bars?.({ align: 1, disp });
  return { fill: stroke, width: 0, points: { show: false }, ...(paths && { paths }) };
}

/** Each series with the heights that it is drawn at, tallest bars first so that the lower ones cover them. */
function layers({ times, series }: Plot): { series: Series; heights: (number | null)[] }[] {
  let tops = times.map(() => 0);
  const bars = series
    .filter((each) => each.kind === "bars")
    .map((each) => ({ series: each, heights: (tops = tops.map((top, at) => top + (each.values[at] ?? 0))) }));
  const others = series.filter((each) => each.kind !== "bars").map((each) => ({ series: each, heights: each.values }));
  return [...bars.reverse(), ...others];
}

function extent({ times, width }: Plot): [number, number] {
  const [from = 0, to = 0] = [times[0], times.at(-1)];
  const margin = times.length === 1 ? Math.max(width, 1) * 6 : width === 0 ? (to - from) / 100 : 0;
  return [from - margin, to + width + margin];
}

/** Drawing again would end a drag, so a plot that arrives during one waits until the button is released. */
function useHeldWhileDragging(latest: Plot): [Plot, () => void] {
  const [held, setHeld] = useState<Plot>();
  const hold = () => {
    setHeld(latest);
    addEventListener("mouseup", () => setHeld(undefined), { once: true });
  };
  return [held ?? latest, hold];
}

export function Chart({ plot: latest, label, height, onSelect }: Props) {
  const [plot, hold] = useHeldWhileDragging(latest);
  const host = useRef<HTMLDivElement>(null);
  const select = useRef(onSelect);
  select.current = onSelect;
  const [hover, setHover] = useState<{ at: number; x: number; y: number }>();

  useLayoutEffect(() => {
    const element = host.current;
    if (!element) return;
    const { times, width, format, marks = [] } = plot;
    const drawn = layers(plot);
    const top = largest(drawn, ({ heights }) => largest(heights, (each) => each ?? 0));
    const axis = { font: FONT, stroke: themed("muted"), ticks: { show: false }, gap: 4 };

    const setSelect = (chart: uPlot) => {
      const { left, width: pixels } = chart.select;
      const [from, to] = [chart.posToVal(left, "x"), chart.posToVal(left + pixels, "x")];
      const picked = times.filter((time) => time + width > from && time < to);
      const [first, last] = [picked[0], picked.at(-1)];
      chart.setSelect({ left: 0, top: 0, width: 0, height: 0 }, false);
      if (pixels > 0 && first !== undefined && last !== undefined) select.current?.(iso(first), iso(last + width));
    };
    const setCursor = (chart: uPlot) => {
      const { left = -1, top: y = 0, idx } = chart.cursor;
      const time = chart.posToVal(left, "x");
      const at = width > 0 ? times.findLastIndex((each) => each <= time && time < each + width) : (idx ?? -1);
      const box = chart.over.getBoundingClientRect();
      setHover(left < 0 || at < 0 ? undefined : { at, x: box.left + left, y: box.top + y });
    };
    const chart = new uPlot(
      {
        width: element.clientWidth,
        height,
        padding: [marks.length > 0 ? 16 : 8, 28, 0, 0],
        legend: { show: false },
        tzDate: (time) => uPlot.tzDate(new Date(time * 1000), "Etc/UTC"),
        cursor: { y: false, points: { show: false }, drag: { x: !!onSelect, y: false, setScale: false, dist: 4 } },
        scales: { x: { range: extent(plot) }, y: { range: [0, top * 1.05 || 1] } },
        axes: [
          {
            ...axis,
            size: 22,
            space: 90,
            grid: { show: false },
            values: (_, all, _1, _2, step) => all.map((time) => tick(time, step)),
          },
          {
            ...axis,
            size: 62,
            space: 28,
            grid: { stroke: themed("line"), width: 1 },
            values: (_, all) => all.map(format),
            ...(plot.isBytes && { incrs: POWERS_OF_TWO }),
          },
        ],
        series: [{}, ...drawn.map((layer) => styled(layer.series, plot))],
        hooks: { setSelect: [setSelect], setCursor: [setCursor], draw: [(drawing) => drawMarks(drawing, marks)] },
      },
      [times, ...drawn.map((layer) => layer.heights)],
      element,
    );
    const resizes = new ResizeObserver(() => chart.setSize({ width: element.clientWidth, height }));
    resizes.observe(element);
    return () => {
      resizes.disconnect();
      chart.destroy();
      setHover(undefined);
    };
  }, [plot, height, useCell(isDark)]);

  const swatch = (series: Series) => <i class="swatch" style={{ background: `var(--${series.colour})` }} />;
  const described = [label, ...(plot.marks ?? []).map((mark) => `${mark.label} at ${dateTime(iso(mark.time))}`)];
  return (
    <div class={onSelect ? "chart draggable" : "chart"}>
      <div ref={host} role="img" aria-label={described.join("; ")} onMouseDown={hold} />
      {plot.series.length > 1 && !plot.hideLegend && (
        <div class="legend">
          {plot.series.map((series) =>
            series.onPick ? (
              <button class="quiet" title="Narrow to this" onClick={series.onPick}>
                {swatch(series)} {series.label}
              </button>
            ) : (
              <span>
                {swatch(series)} {series.label}
              </span>
            ),
          )}
        </div>
      )}
      {hover && (
        <Tooltip x={hover.x} y={hover.y}>
          <strong>{dateTime(iso(plot.times[hover.at] ?? 0))} UTC</strong>
          {plot.series.map((series) => {
            const value = series.values[hover.at] ?? null;
            if (value === null) return null;
            return (
              <div>
                {swatch(series)} {series.label} <b>{plot.format(value)}</b>
              </div>
            );
          })}
        </Tooltip>
      )}
    </div>
  );
}
