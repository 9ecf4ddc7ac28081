// Turns a plot's series, marks and axes into uPlot's terms.

import uPlot from "uplot";

import { clipped, iso } from "../format";
import { themed } from "../theme";
import type { Mark, Plot, Series } from "./plot";

export const FONT = "11px system-ui, sans-serif";
export const NARROWEST_BAR = 3;
/** A line is broken where its data pauses for this many of its usual intervals. */
const INTERVALS_IN_A_GAP = 4;
const tens = (from: number, count: number) =>
  Array.from({ length: count }, (_, power) => [1, 2, 5].map((it) => from * it * 10 ** power)).flat();
/** The distances between an axis's figures, for units that do not go by tens. */
export const STEPS: Partial<Record<string, number[]>> = {
  bytes: Array.from({ length: 50 }, (_, power) => 2 ** power),
  nanoseconds: [
    ...tens(1, 10),
    ...[10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21_600, 43_200, ...tens(86_400, 4)].map((it) => it * 1e9),
  ],
};

export function tick(time: number, increment: number): string {
  const text = iso(time);
  return time % 86_400 === 0 || increment >= 86_400 ? text.slice(0, 10) : text.slice(11, increment < 60 ? 19 : 16);
}

export function drawMarks(chart: uPlot, marks: Mark[]): void {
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
    const text = clipped(label, 30);
    const wide = ctx.measureText(text).width + 4 * scale;
    const isLeft = x + wide > ctx.canvas.width;
    if (!isLeft || x - wide >= free) ctx.fillText(text, isLeft ? x - wide - scale : x + 4 * scale, 2 * scale);
    free = x + wide + 8 * scale;
  }
  ctx.restore();
}

function brokenLine(times: number[]): uPlot.Series.PathBuilder {
  const gaps = times.slice(1).map((time, at) => time - (times[at] ?? time));
  const longest = INTERVALS_IN_A_GAP * (gaps.toSorted((a, b) => a - b)[Math.floor((gaps.length - 1) / 2)] ?? 0);
  return (chart, series) => {
    const stroke = new Path2D();
    for (const [at, time] of times.entries()) {
      const value = chart.data[series]?.[at] ?? 0;
      const point = [chart.valToPos(time, "x", true), chart.valToPos(value, "y", true)] as const;
      stroke[(gaps[at - 1] ?? Infinity) > longest ? "moveTo" : "lineTo"](...point);
    }
    return { stroke };
  };
}

export function styled({ kind, colour }: Series, { times, width }: Plot, secondsPerPixel: number): uPlot.Series {
  const stroke = themed(colour);
  if (kind === "points") return { stroke, paths: () => null, points: { show: true, size: 5, fill: stroke } };
  if (kind !== "bars") {
    const dash = kind === "dashes" ? [5, 4] : [];
    const points = { show: kind === "line", size: times.length < 30 ? 5 : 2 };
    return { stroke, dash, width: 2, spanGaps: true, points, ...(width > 0 && { paths: brokenLine(times) }) };
  }
  const disp = {
    x0: { unit: 1, values: () => times },
    size: { unit: 1, values: () => times.map(() => Math.max(width * 0.96, NARROWEST_BAR * secondsPerPixel)) },
  } as const;
  const paths = uPlot.paths.bars?.({ align: 1, disp });
  return { fill: stroke, width: 0, points: { show: false }, ...(paths && { paths }) };
}

/** Each series with the heights that it is drawn at, tallest bars first so that the lower ones cover them. */
export function layers({ times, series }: Plot): { series: Series; heights: (number | null)[] }[] {
  let tops = times.map(() => 0);
  const bars = series
    .filter((each) => each.kind === "bars")
    .map((each) => ({ series: each, heights: (tops = tops.map((top, at) => top + (each.values[at] ?? 0))) }));
  const others = series.filter((each) => each.kind !== "bars").map((each) => ({ series: each, heights: each.values }));
  return [...bars.reverse(), ...others];
}
