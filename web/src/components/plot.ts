// What a chart shows, apart from how it is drawn.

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
  /** It decides which figures are round. */
  unit?: string;
  hideLegend?: boolean;
  /** It is drawn over the page's time range, so that time with no data shows. */
  spansRange?: boolean;
  marks?: Mark[];
}

/** The times that a plot's axis runs between. */
export function extent({ times, width }: Pick<Plot, "times" | "width">, range?: [number, number]): [number, number] {
  const [from = 0, to = 0] = [times[0], times.at(-1)];
  if (range) {
    const [start, end] = [Math.min(range[0], from), Math.max(range[1], to)];
    // Room for a bar that has only just begun.
    return [start, end + (end - start) / 100];
  }
  const margin = times.length === 1 ? Math.max(width, 1) * 6 : (to - from) / 100;
  return [from - margin, to + width + margin];
}
