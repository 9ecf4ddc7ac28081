// Lays out one dump's wait-for graph: holders on the left, and those who wait for them to the right.

import { grouped } from "../collections";

/** A row of `lock_chains`. The lock and both sites are of what this thread waits for. */
export interface Link {
  chain: number;
  kind: "deadlock" | "open" | "closed";
  thread: string | null;
  thread_id: number | null;
  waits_for: string | null;
  waits_for_id: number | null;
  lock_id: string | null;
  lock_class: string | null;
  waiter_site: string | null;
  holder_site: string | null;
  deadlocked: boolean;
}

export interface Box {
  /** Threads that wait in the same place for the same lock, and hold up no other. None for an unknown holder. */
  links: Link[];
  waitsFor: Box | undefined;
  waiters: Box[];
  isOnCycle: boolean;
  column: number;
  row: number;
}

const MOST_BOXES = 120;

function identity(id: number | null, name: string | null): string | undefined {
  return id === null ? (name ?? undefined) && `name ${name ?? ""}` : `id ${id}`;
}

function holderOf(link: Link): string | undefined {
  const known = identity(link.waits_for_id, link.waits_for);
  return known ?? (link.lock_class === null ? undefined : `lock ${link.lock_id ?? link.lock_class}`);
}

function connect(links: Link[]): Box[] {
  const holders = new Set(links.map(holderOf));
  const keyOf = (link: Link) => {
    const own = identity(link.thread_id, link.thread);
    const isAlone = own !== undefined && (holders.has(own) || holderOf(link) === undefined);
    return isAlone ? own : JSON.stringify([holderOf(link), link.lock_id, link.waiter_site]);
  };
  const box = (members: Link[]): Box => {
    const isOnCycle = members[0]?.kind === "deadlock";
    return { links: members, waitsFor: undefined, waiters: [], isOnCycle, column: 0, row: 0 };
  };
  const boxes = new Map([...grouped(links, keyOf)].map(([key, members]) => [key, box(members)]));
  for (const waiter of [...boxes.values()]) {
    const key = waiter.links[0] && holderOf(waiter.links[0]);
    if (key === undefined) continue;
    waiter.waitsFor = boxes.get(key) ?? box([]);
    boxes.set(key, waiter.waitsFor);
    if (!waiter.isOnCycle) waiter.waitsFor.waiters.push(waiter);
  }
  return [...boxes.values()];
}

/** Cycles come first, each one's threads together. `left` is the threads that did not fit. */
export function layOut(links: Link[]): { boxes: Box[]; left: number } {
  const boxes: Box[] = [];
  let row = 0;
  const place = (box: Box, column: number) => {
    if (boxes.length >= MOST_BOXES) return;
    boxes.push(Object.assign(box, { column, row }));
    box.waiters.sort((a, b) => b.links.length - a.links.length).forEach((waiter) => place(waiter, column + 1));
    row = Math.max(row, box.row + 1);
  };
  const all = connect(links);
  for (const root of [...all.filter((box) => box.isOnCycle), ...all.filter((box) => !box.waitsFor)]) place(root, 0);
  return { boxes, left: links.length - boxes.flatMap((box) => box.links).length };
}
