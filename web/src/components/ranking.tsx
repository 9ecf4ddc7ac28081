// What the tables beside the flame graphs share. The server sorts and filters, so they are exact however large.

import { searchPattern } from "../flame/FlamePanel";
import { number } from "../format";
import { changed, useParams } from "../route";
import { type Columns, literal, type Select, type Statement, typed } from "../sql";
import { Name } from "./controls";

const MOST_ROWS = 500;

/** The first rows that match a search, in `order`. Each also has `matches`, which is how many there are in all. */
export function ranking<Row extends { name: string }>(
  source: Select<Row>,
  search: string | undefined,
  order: (c: Columns<Row>) => string,
): Statement<Row & { matches: number }> {
  return source
    .where((c) => (search && searchPattern(search) ? `${c.name} ~* ${literal(search)}` : ""))
    .orderBy((c) => `${order(c)}, ${c.name}`)
    .add<{ matches: number }>(() => ({ matches: typed("count(*) OVER ()") }))
    .limit(MOST_ROWS);
}

export function RankingEnd({ rows }: { rows: { matches: number }[] }) {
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
