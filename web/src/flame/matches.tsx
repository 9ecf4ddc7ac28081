// What a search matches in a flame graph, and how much of the total that is.

import { useMemo } from "preact/hooks";

import { percent } from "../format";
import { useRows } from "../load";
import { useParams } from "../route";
import { matches } from "../search";
import { and, matcher } from "../selector";
import { call, selectFrom, type Statement, typed } from "../sql";
import { hiddenBelow, matchedTotal, share, type Tree, type ViewRow } from "./tree";

/** Tells whether the search matches a name in the tree that `sql` gives. */
export function useMatching(
  sql: Statement<ViewRow>,
  pattern: string | undefined,
): ((name: string) => boolean) | undefined {
  const found = selectFrom(sql)
    .pick("name")
    .where((c) => matches(c.name, pattern))
    .groupBy((c) => [c.name]);
  const { data, isLoading } = useRows(pattern === undefined ? undefined : found);
  return useMemo(() => {
    const names = data && !isLoading ? new Set(data.map((row) => row.name)) : undefined;
    return names && ((name: string) => names.has(name));
  }, [data, isLoading]);
}

interface MatchedProps {
  tree: Tree;
  pattern: string;
  isMatch: (name: string) => boolean;
  selector: string;
}

/** In a pruned tree a match may be out of sight, so the server adds the matches up. */
export function MatchedShare({ tree, pattern, isMatch, selector }: MatchedProps) {
  const { root } = useParams();
  const isPruned = useMemo(() => hiddenBelow(tree.root) > 0, [tree]);
  const seen = useMemo(() => matchedTotal(tree, isMatch), [tree, isMatch]);
  const matching = and(selector, matcher("stack", `.*(?i:${pattern}).*`, "=~"));
  const sum = call("top", matching, "type").select((c) => ({ total: typed<number | null>(`sum(${c.self})`) }));
  const exact = useRows(isPruned && !root ? sum : undefined);
  const [row] = exact.isLoading ? [] : (exact.data ?? []);
  const shown = percent(share(row ? (row.total ?? 0) : seen, tree.root.total));
  return (
    <output>
      {isPruned && !row ? `at least ${shown}` : shown} matched{tree.root.base && " in the head"}
    </output>
  );
}
