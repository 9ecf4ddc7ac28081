// A dump's threads, with those that have the same stack together.

import { useMemo, useState } from "preact/hooks";

import { distinct, grouped } from "../../collections";
import { Badge, Name } from "../../components/marks";
import { Empty, Panel } from "../../components/Panel";
import { More } from "../../components/Table";
import { counted, number } from "../../format";
import { useRows } from "../../load";
import { changed, useParams } from "../../route";
import { matches, SearchBox, useSearch } from "../../search";
import { equals, table } from "../../sql";
import { type DumpData, poolOf, type Thread } from "./data";
import { StackListing } from "./StackListing";

const NAMES_AT_FIRST = 12;

type Group = [Thread, ...Thread[]];

/** The threads of a group hold different locks, so the stack on show is of the one that is picked. */
function Members({ members }: { members: Group }) {
  const [picked, setPicked] = useState(members[0]);
  const [areAllNamed, setAllNamed] = useState(false);
  const named = areAllNamed ? members : members.slice(0, NAMES_AT_FIRST);
  return (
    <>
      <p class="members">
        {named.map((thread) => (
          <button class="quiet" aria-pressed={thread.thread_id === picked.thread_id} onClick={() => setPicked(thread)}>
            {thread.name || "(unnamed)"}
          </button>
        ))}
        {named.length < members.length && (
          <button onClick={() => setAllNamed(true)}>Name all {number(members.length)}</button>
        )}
      </p>
      <StackListing thread={picked} />
    </>
  );
}

function Alike({ members, isFirst }: { members: Group; isFirst: boolean }) {
  const [isOpen, setOpen] = useState(isFirst);
  const [{ state, idle, frames }] = members;
  const site = frames.findLast((frame) => frame.is_app) ?? frames.at(-1);
  const pools = distinct(members.map(members.length > 1 ? poolOf : (thread) => thread.name));
  return (
    <details class="group" open={isOpen} onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary>
        <b>{counted(members.length, "thread")}</b> <Badge word={state} tone={state === "blocked" ? "bad" : "plain"} />{" "}
        {idle && <Badge word="idle" />}
        <Name name={site?.name ?? "(no frames)"} />
        <span class="hint clip">{pools.slice(0, 3).join(", ")}</span>
      </summary>
      {isOpen && <Members members={members} />}
    </details>
  );
}

function alike(threads: Thread[]): Group[] {
  const byStack = [...grouped(threads, (thread) => thread.frames).values()];
  const groups = byStack.flatMap((same) => [
    ...grouped(same, (thread) => `${thread.state} ${String(thread.idle)}`).values(),
  ]);
  return groups.sort((a, b) => Number(a[0].idle) - Number(b[0].idle) || b.length - a.length);
}

export function Stacks({ dump: { id, selector, threads } }: { dump: DumpData }) {
  const { state, pool, threads: picked } = useParams();
  const [shown, setShown] = useState(25);
  const search = useSearch();
  const { pattern } = search;
  const matching = table("threads")
    .pick("thread_id")
    .where(
      (c) =>
        `${equals(c.dump_id, id)} AND ${matches(`concat_ws(chr(10), ${c.name}, array_to_string(${c.stack}, chr(10)))`, `(?m)${pattern ?? ""}`)}`,
    );
  const found = useRows(pattern === undefined ? undefined : matching, selector);
  const groups = useMemo(() => {
    const lists = [picked?.split(",").map(Number), found.data?.map((row) => row.thread_id)];
    const sets = lists.flatMap((ids) => (ids ? [new Set(ids)] : []));
    const isKept = (thread: Thread) =>
      (!state || thread.state === state) &&
      (!pool || poolOf(thread) === pool) &&
      sets.every((ids) => ids.has(thread.thread_id));
    return alike(threads.filter(isKept));
  }, [threads, state, pool, picked, found.data]);

  const actions = (
    <>
      {(state || pool || picked) && (
        <a class="button" href={changed({ state: "", pool: "", threads: "" })}>
          Show all threads
        </a>
      )}
      <SearchBox search={search} />
    </>
  );
  return (
    <Panel title="Identical stacks" hint="Working threads first, then idle ones." actions={actions} source={found}>
      {groups.length === 0 && <Empty>No thread matches.</Empty>}
      {groups.slice(0, shown).map((members, position) => (
        <Alike
          key={`${members[0].thread_id} ${members.length} ${String(position === 0)}`}
          members={members}
          isFirst={position === 0}
        />
      ))}
      <More left={groups.length - shown} onClick={() => setShown(shown * 4)} />
    </Panel>
  );
}
