// What the tables beside the flame graphs share. The server sorts and filters, so they are exact however large.

import { searchPattern } from "../flame/FlamePanel";
import { number } from "../format";
import { changed, useParams } from "../route";
import { literal } from "../selector";
import { Name } from "./controls";

const MOST_ROWS = 500;

export interface Ranked {
  name: string;
  unit: string;
  /** How many rows there are in all. */
  matches: number;
}

export function rankingSql(source: string, search: string | undefined, order: string): string {
  const filter = search && searchPattern(search) ? `\nWHERE name ~* ${literal(search)}` : "";
  return `SELECT *, count(*) OVER () AS matches\nFROM ${source}${filter}\nORDER BY ${order}, name LIMIT ${MOST_ROWS}`;
}

export function RankingEnd({ rows }: { rows: Ranked[] }) {
  const matches = rows[0]?.matches ?? 0;
  if (matches <= rows.length) return null;
  return (
    <p class="hint">
      These are the first {number(rows.length)} of {number(matches)}. Search to find any other.
    </p>
  );
}

/** Selects a function, or lets go of the one that is selected. */
export function FunctionLink({ name }: { name: string }) {
  const { fn } = useParams();
  return (
    <a class="plain" href={changed({ fn: name === fn ? "" : name })}>
      <Name name={name} />
    </a>
  );
}
