// The queries that give a flame graph's frames.

import { call, type Statement } from "../sql";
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

export function viewOfDifference(base: string, head: string): View {
  return (options) => call("diff_flame_view", base, head, JSON.stringify(options)).orderBy((c) => c.node);
}
