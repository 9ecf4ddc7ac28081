// A small picture of one figure over the page's time range, with no axes.

import { largest } from "../collections";
import { useRange } from "../scope";
import { extent } from "./plot";

const SIZE = { width: 150, height: 34 };
const NARROWEST_BAR = 1.5;

interface Props {
  label: string;
  /** Seconds since 1970, rising. */
  times: number[];
  values: (number | null)[];
  /** The seconds that a bar covers. */
  width: number;
  /** A time to draw a line at. */
  mark?: number | undefined;
}

export function Spark({ label, times, values, width, mark }: Props) {
  const [start, end] = extent({ times, width }, useRange());
  const x = (time: number) => ((time - start) / (end - start)) * SIZE.width;
  const top = largest(values, (value) => value ?? 0) || 1;
  const wide = Math.max(x(start + width * 0.88), NARROWEST_BAR);
  const bar = (time: number, at: number) =>
    `M${x(time)} ${SIZE.height}v${-((values[at] ?? 0) / top) * (SIZE.height - 3)}h${wide}V${SIZE.height}z`;
  return (
    <svg class="spark" role="img" aria-label={label} {...SIZE}>
      <title>{label}</title>
      <path d={times.map(bar).join("")} />
      {mark !== undefined && <rect x={x(mark) - 1} width={1} height={SIZE.height} />}
    </svg>
  );
}
