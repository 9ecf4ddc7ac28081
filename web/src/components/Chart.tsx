// A chart over time, drawn by uPlot: stacked bars, lines and points, with marks, a tooltip and a range to drag.

import { useLayoutEffect, useRef, useState } from "preact/hooks";
import uPlot from "uplot";

import { useCell } from "../cell";
import { largest } from "../collections";
import { dateTime, iso } from "../format";
import { useRange, useScope } from "../scope";
import { isDark, themed } from "../theme";
import { drawMarks, FONT, layers, NARROWEST_BAR, STEPS, styled, tick } from "./drawing";
import { extent, type Plot, type Series } from "./plot";
import { Tooltip } from "./Tooltip";

interface Props {
  /** The chart is built again whenever this is a new object. */
  plot: Plot;
  label: string;
  height: number;
  onSelect?: (from: string, to: string) => void;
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
  const [pageRange, { times: chosen }] = [useRange(), useScope()];
  const range = plot.spansRange ? pageRange : undefined;
  const [start, end] = extent(plot, range);
  const select = useRef(onSelect);
  select.current = onSelect;
  const [hover, setHover] = useState<{ at: number; x: number; y: number }>();

  useLayoutEffect(() => {
    const element = host.current;
    if (!element) return;
    const { times, width, format, marks = [] } = plot;
    const drawn = layers(plot);
    const top = largest(drawn, ({ heights }) => largest(heights, (each) => each ?? 0));
    const steps = STEPS[plot.unit ?? ""];
    const secondsPerPixel = (end - start) / element.clientWidth;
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
      const isUnder = (each: number) => each <= time && time < each + Math.max(width, NARROWEST_BAR * secondsPerPixel);
      const at = plot.series.some((series) => series.kind === "bars") ? times.findLastIndex(isUnder) : (idx ?? -1);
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
        scales: { x: { range: [start, end] }, y: { range: [0, top * 1.05 || 1] } },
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
            ...(steps && { incrs: steps }),
          },
        ],
        series: [{}, ...drawn.map((layer) => styled(layer.series, plot, secondsPerPixel))],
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
  }, [plot, height, chosen, useCell(isDark)]);

  const swatch = (series: Series) => <i class="swatch" style={{ background: `var(--${series.colour})` }} />;
  const at = (time: number) => dateTime(iso(Math.floor(time)));
  const described = [
    `${label}, from ${at(start)} to ${at(end)}`,
    ...(plot.marks ?? []).map((mark) => `${mark.label} at ${at(mark.time)}`),
  ];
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
