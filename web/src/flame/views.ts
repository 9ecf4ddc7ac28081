// The queries that give a flame graph's frames.

import { call, literal, type Statement } from "../sql";
import type { ViewRow } from "./tree";

export interface ViewOptions {
  path?: string[];
  nodes?: number;
  inverted?: boolean;
  function?: string;
  fold?: boolean;
  unfold?: string;
}

/** The query for a part of the tree. */
export type View = (options: ViewOptions) => Statement<ViewRow>;

export function viewOf(selector: string): View {
  return (options) => call("flame_view", selector, JSON.stringify(options)).orderBy((c) => c.node);
}

interface DifferenceOptions {
  /** Whether each change is tested against the noise. */
  isJudged?: boolean;
  /** Given to every row, since a view's `unit` is the head's. */
  baseUnit?: string | undefined;
}

export function viewOfDifference(base: string, head: string, { isJudged, baseUnit }: DifferenceOptions = {}): View {
  return (options) => {
    const given = [base, head, JSON.stringify(options)];
    const view = (isJudged ? call("regression_flame_view", ...given) : call("diff_flame_view", ...given)).text;
    const rows = baseUnit === undefined ? view : `SELECT *, ${literal(baseUnit)} AS base_unit FROM (${view})`;
    return { text: `${rows}\nORDER BY node` };
  };
}
