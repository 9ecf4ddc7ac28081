// Turns rows of `timeline()` into stacked bars.

import { distinct, grouped, sum } from "../collections";
import { amount, seconds } from "../format";
import type { TimelineRow } from "../generated";
import type { Plot, Series } from "./plot";

const COLOURS = 8;

const LONGEST_INTERVAL_SECONDS = 900;

/** Profiles that come every few minutes stand for those minutes. Longer gaps are time with no data. */
function barWidth(times: number[], step: number): number {
  const gaps = times.slice(1).map((time, at) => time - (times[at] ?? time));
  const interval = gaps.reduce((least, gap) => Math.min(least, gap), Infinity);
  return gaps.length >= 2 && interval <= LONGEST_INTERVAL_SECONDS ? interval : step;
}

/** The largest names get a colour each, and the rest share one. */
export function stacked(buckets: TimelineRow[], onPick?: (name: string) => void): Plot {
  const times = distinct(buckets.map((bucket) => seconds(bucket.time))).sort((a, b) => a - b);
  const { unit = "", step_seconds: step = 1 } = buckets[0] ?? {};
  const values = (rows: TimelineRow[]) => {
    const byTime = grouped(rows, (row) => seconds(row.time));
    return times.map((time) => (byTime.has(time) ? sum(byTime.get(time) ?? [], (row) => row.value) : null));
  };
  const names = [...grouped(buckets, (bucket) => bucket.name)]
    .map(([name, rows]) => ({ name, rows, total: sum(rows, (row) => row.value) }))
    .sort((a, b) => b.total - a.total);
  const byName = new Intl.Collator("en", { numeric: true });
  const named = names.slice(0, COLOURS).sort((a, b) => byName.compare(a.name ?? "", b.name ?? ""));
  const series = named.map(({ name, rows }, position): Series => ({
    label: name === null ? unit : name || "(none)",
    colour: `series-${position}`,
    kind: "bars",
    values: values(rows),
    onPick: name !== null && onPick ? () => onPick(name) : undefined,
  }));
  const rest = names.slice(COLOURS);
  if (rest.length > 0) {
    const label = `${rest.length} more`;
    series.push({ label, colour: "series-rest", kind: "bars", values: values(rest.flatMap((each) => each.rows)) });
  }
  const format = (value: number) => amount(value, unit);
  return { times, width: barWidth(times, step), series, format, unit, spansRange: true };
}
