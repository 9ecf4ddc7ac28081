// Changes that no label announces, as marks on a timeline and as a list under it.

import { useMemo } from "preact/hooks";

import { distinct } from "../collections";
import { dateTime, percent, seconds, shortName, signed } from "../format";
import type { ChangeRow } from "../generated";
import { useRows } from "../load";
import { changed } from "../route";
import { without } from "../selector";
import { call } from "../sql";
import type { Mark } from "./plot";

/** Each service costs a read of two weeks, which a glance at a whole fleet should not. */
const MOST_SERVICES = 4;
const MOST_SHOWN = 8;

/** The largest changes in the selected time, oldest first. With `name`, only those of that function. */
export function useChanges(selector: string, name?: string): ChangeRow[] | undefined {
  const whole = without(selector, "stack");
  const releases = useRows(call("releases", whole));
  const services = distinct((releases.data ?? []).map((release) => release.service));
  const isAsked = !releases.isLoading && services.length > 0 && services.length <= MOST_SERVICES;
  const { data, isLoading } = useRows(isAsked ? call("changes", whole) : undefined);
  return useMemo(() => {
    const rows = isLoading ? undefined : data?.filter((row) => name === undefined || row.name === name);
    // An empty list would be a new value, and the timeline would be drawn anew for nothing.
    if (!rows?.length) return undefined;
    const largest = rows.toSorted((a, b) => Math.abs(b.change) - Math.abs(a.change)).slice(0, MOST_SHOWN);
    return largest.sort((a, b) => seconds(a.time) - seconds(b.time));
  }, [data, isLoading, name]);
}

function colourOf({ change }: ChangeRow): string {
  return change > 0 ? "bad" : "good";
}

export function changeMarks(changes: ChangeRow[] | undefined): Mark[] {
  return (changes ?? []).map((row) => ({
    time: seconds(row.time),
    label: `${row.kind} ${signed(row.change, percent)}`,
    colour: colourOf(row),
  }));
}

export function ChangeList({ changes }: { changes: ChangeRow[] | undefined }) {
  if (!changes?.length) return null;
  const story = ({ time, end_time, release, explanation }: ChangeRow) =>
    `${dateTime(time)}${end_time ? ` to ${dateTime(end_time)}` : ""} UTC` +
    `${release ? `, with release ${release}` : ""}. ${explanation}`;
  return (
    <div class="legend" role="group" aria-label="Changes">
      {changes.map((row) => (
        <a href={changed({ fn: row.name })} title={story(row)}>
          <i class="swatch" style={{ background: `var(--${colourOf(row)})` }} />
          {row.kind} {signed(row.change, percent)} in {shortName(row.name)}
        </a>
      ))}
    </div>
  );
}
