// What the tables beside the flame graphs share. The server sorts and filters, so they are exact however large.

import { number } from "../format";
import { changed, useParams } from "../route";
import { matches } from "../search";
import { type Columns, type Select, type Statement, typed } from "../sql";
import { Name } from "./marks";

const MOST_ROWS = 500;

/** The first rows that match a pattern from `useSearch`, in `order`. Each also has `matches`, which is how many there are in all. */
export function ranking<Row extends { name: string }>(
  source: Select<Row>,
  pattern: string | undefined,
  order: (c: Columns<Row>) => string,
): Statement<Row & { matches: number }> {
  return source
    .where((c) => matches(c.name, pattern))
    .orderBy((c) => `${order(c)}, ${c.name}`)
    .add<{ matches: number }>(() => ({ matches: typed("count(*) OVER ()") }))
    .limit(MOST_ROWS);
}

export function RankingEnd({ rows }: { rows: { matches: number }[] }) {
  const all = rows[0]?.matches ?? 0;
  if (all <= rows.length) return null;
  return (
    <p class="hint">
      These are the first {number(rows.length)} of {number(all)}. Search to find any other.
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
