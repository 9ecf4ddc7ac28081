// The slice of the data that a page is about: the selector and time range in its address.

import { createContext } from "preact";
import { useContext } from "preact/hooks";

import { useParams } from "./route";
import { and, matcher } from "./selector";

export const ALL_TIME = "all";

/** Where the time range starts when the address does not say. */
export const DefaultFrom = createContext(ALL_TIME);

export function useScope(): { labels: string; from: string; to: string; times: string; selector: string } {
  const fallback = useContext(DefaultFrom);
  const { q: labels = "", to = "", from = to ? ALL_TIME : fallback } = useParams();
  const times = and(from === ALL_TIME ? "" : matcher("from", from), to && matcher("to", to));
  return { labels, from, to, times, selector: and(labels, times) };
}
