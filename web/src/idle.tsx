// Sets idle threads aside as `tepui top` does. SQL functions keep every thread, so the pages narrow their selectors.

import { useRef } from "preact/hooks";

import { TYPES_WITH_IDLE } from "./generated";
import { useRows } from "./load";
import { update, useParams } from "./route";
import { and, terms } from "./selector";
import { call } from "./sql";

/** It marks idle threads too, but whoever records wall-clock time asks about all of it. So they stay by default. */
const WALL = "wall";

export interface Samples {
  /** The selectors to ask with. Undefined until the type of their samples is known. */
  selectors: string[] | undefined;
  /** While it is true, the other fields are of the selectors before. */
  isLoading: boolean;
  /** Undefined where there is nothing to choose: the type has no idle threads, or a selector mentions `idle`. */
  idle: { areAside: boolean; areAsideByDefault: boolean } | undefined;
}

/** The type of sample is that of the last selector. The address's `idle` is `keep`, `aside`, or absent for the default. */
export function useSamples(...selectors: string[]): Samples {
  const choice = useParams().idle;
  const measure = useRows(call("measure", selectors.at(-1) ?? ""));
  const known = useRef<Samples>({ selectors: undefined, idle: undefined, isLoading: true });
  if (measure.isLoading) return { ...known.current, isLoading: true };

  // If that query failed, the page's own queries fail too, and say why.
  const type = measure.data?.[0]?.type ?? "";
  const areAsideByDefault = TYPES_WITH_IDLE.includes(type);
  const isMentioned = selectors.flatMap(terms).some((term) => term.key === "idle");
  const hasChoice = !isMentioned && (areAsideByDefault || type === WALL);
  const areAside = hasChoice && (choice === "aside" || (areAsideByDefault && choice !== "keep"));
  known.current = {
    selectors: areAside ? selectors.map((selector) => and(selector, "idle=false")) : selectors,
    idle: hasChoice ? { areAside, areAsideByDefault } : undefined,
    isLoading: false,
  };
  return known.current;
}

export function IdleSwitch({ samples: { idle, isLoading } }: { samples: Samples }) {
  if (!idle) return <span hidden aria-busy={isLoading} />;
  const { areAside, areAsideByDefault } = idle;
  const toggle = () => update({ zoom: "", idle: areAside !== areAsideByDefault ? "" : areAside ? "keep" : "aside" });
  return (
    <div class="bar" aria-busy={isLoading}>
      <label>
        <input type="checkbox" checked={!areAside} onChange={toggle} /> Keep idle threads
      </label>
      <span class="hint">
        Idle threads, such as pool workers awaiting work, are {areAside ? "set aside" : "counted"}.
      </span>
    </div>
  );
}
