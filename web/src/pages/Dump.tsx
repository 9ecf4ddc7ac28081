// One thread dump, explained: who waits for whom, threads by state and pool, and identical stacks together.

import { useMemo, useState } from "preact/hooks";

import { distinct, grouped, largest } from "../collections";
import { Badge, Callout, Figures, Name, Search } from "../components/controls";
import { Empty, Loaded, Panel } from "../components/Panel";
import { type Column, More, Table } from "../components/Table";
import { searchPattern } from "../flame/FlamePanel";
import { counted, dateTime, iso, isRuntime, number, seconds, shortName } from "../format";
import { type Loading, useRows } from "../load";
import { amend, changed, href, useParams } from "../route";
import { and, call, literal, matcher } from "../selector";
import { WaitGraph } from "./WaitGraph";
import type { Link } from "./waits";

interface Thread {
  thread_id: number;
  name: string;
  state: string;
  daemon: boolean | null;
  idle: boolean;
  stack: string[];
  time: string;
  service: string;
  host: string;
}

const STATES = ["blocked", "runnable", "waiting", "timed_waiting", "unknown"];
const NAMES_SHOWN = 12;

/** `http-nio-8080-exec-17` is of the pool `http-nio-8080-exec-*`. */
function poolOf({ name }: Thread): string {
  return name.replace(/\d+(?=\D{0,20}$)/, "*") || "(unnamed)";
}

function StateBar({ threads, whole }: { threads: Thread[]; whole: number }) {
  const byState = grouped(threads, (thread) => thread.state);
  const counts = STATES.map((state) => [state, byState.get(state)?.length ?? 0] as const).filter(([, count]) => count);
  const label = counts.map(([state, count]) => `${count} ${state}`).join(", ");
  return (
    <span class="states" role="img" aria-label={label} title={label}>
      {counts.map(([state, count]) => (
        <i class={state} style={{ width: `${(100 * count) / whole}%` }} />
      ))}
    </span>
  );
}

function Tally({ by, threads }: { by: "state" | "pool"; threads: Thread[] }) {
  const params = useParams();
  const groups = [...grouped(threads, by === "pool" ? poolOf : (thread) => thread.state)].sort(
    ([, a], [, b]) => b.length - a.length,
  );
  const whole = largest(groups, ([, members]) => members.length);
  const columns: Column<[string, Thread[]]>[] = [
    {
      title: by === "pool" ? "Pool" : "State",
      kind: "wide",
      cell: ([name]) => <a href={changed({ [by]: name === params[by] ? "" : name, threads: "" })}>{name}</a>,
    },
    { title: "States", cell: ([, members]) => <StateBar threads={members} whole={whole} /> },
    { title: "Threads", kind: "number", cell: ([, members]) => number(members.length) },
    { title: "Idle", kind: "number", cell: ([, members]) => number(members.filter((thread) => thread.idle).length) },
  ];
  return (
    <Panel title={`Threads by ${by}`}>
      <Table rows={groups} columns={columns} pageSize={10} isSelected={([name]) => name === params[by]} />
    </Panel>
  );
}

function Stacks({ threads }: { threads: Loading<Thread[]> }) {
  const { state, pool, threads: picked, search = "" } = useParams();
  const [shown, setShown] = useState(25);
  const groups = useMemo(() => {
    const [ids, pattern] = [picked?.split(",").map(Number), searchPattern(search)];
    const kept = (threads.data ?? []).filter(
      (thread) =>
        (!state || thread.state === state) &&
        (!pool || poolOf(thread) === pool) &&
        (!ids || ids.includes(thread.thread_id)) &&
        (!pattern || [thread.name, ...thread.stack].some((text) => pattern.test(text))),
    );
    const all = [...grouped(kept, (thread) => JSON.stringify([thread.state, thread.idle, thread.stack]))];
    return all.sort(([, a], [, b]) => Number(a[0].idle) - Number(b[0].idle) || b.length - a.length);
  }, [threads.data, state, pool, picked, search]);

  const actions = (
    <>
      {(state || pool || picked) && (
        <a class="button" href={changed({ state: "", pool: "", threads: "" })}>
          Show all threads
        </a>
      )}
      <Search label="Search by regex" value={search} onChange={(text) => amend({ search: text })} />
    </>
  );
  return (
    <Panel title="Identical stacks" hint="Working threads first, then idle ones." actions={actions} source={threads}>
      {groups.length === 0 && <Empty>No thread matches.</Empty>}
      {groups.slice(0, shown).map(([key, members], position) => {
        const [{ state: shared, idle, stack }] = members;
        const more = members.length - NAMES_SHOWN;
        return (
          <details key={key} class="group" open={position === 0}>
            <summary>
              <b>{counted(members.length, "thread")}</b> <Badge word={shared} /> {idle && <Badge word="idle" />}
              <Name name={stack.findLast((name) => !isRuntime(name)) ?? stack.at(-1) ?? "(no frames)"} />
              <span class="hint clip">
                {distinct(members.map(members.length > 1 ? poolOf : (thread) => thread.name))
                  .slice(0, 3)
                  .join(", ")}
              </span>
            </summary>
            <p class="hint">
              {members
                .slice(0, NAMES_SHOWN)
                .map((thread) => thread.name)
                .join(", ")}
              {more > 0 && ` and ${number(more)} more`}
            </p>
            <pre>{stack.toReversed().join("\n") || "The dump has no frames for these."}</pre>
          </details>
        );
      })}
      <More left={groups.length - shown} onClick={() => setShown(shown * 4)} />
    </Panel>
  );
}

function Diagnosis({ links }: { links: Link[] }) {
  const waiting = links.filter((link) => link.lock_class !== null);
  const onCycles = links.filter((link) => link.kind === "deadlock");
  if (onCycles.length > 0) {
    const cycles = grouped(onCycles, (link) => link.chain).size;
    const behind = links.filter((link) => link.deadlocked).length - onCycles.length;
    return (
      <Callout tone="bad" title={cycles === 1 ? "Deadlock" : `${cycles} deadlocks`}>
        {counted(onCycles.length, "thread")} each hold a lock that another of them wants
        {behind > 0 && `, and ${number(behind)} more ${behind === 1 ? "is" : "are"} stuck behind them`}. None will move
        again. Take these locks in one order everywhere.
      </Callout>
    );
  }
  const [queue] = [...grouped(waiting, (link) => link.lock_id).values()].sort((a, b) => b.length - a.length);
  if (!queue) return <Callout tone="good" title="No thread waits for a lock" />;
  const [{ lock_class, waits_for, holder_site }] = queue;
  return (
    <Callout tone="info" title={`${counted(queue.length, "thread waits", "threads wait")} for one lock`}>
      It is a {lock_class}, {waits_for === null ? "whose holder the dump does not show" : `held by “${waits_for}”`}
      {holder_site && `, which took it in ${holder_site}`}. There is no deadlock.
    </Callout>
  );
}

export function Dump() {
  const { id = "", at = "" } = useParams();
  // The time only spares the server from reading other dumps.
  const time = Math.floor(seconds(at));
  const around = Number.isNaN(time) ? "" : and(matcher("from", iso(time)), matcher("to", iso(time + 1)));
  const ofDump = `WHERE dump_id = ${literal(id)}`;
  const threads = useRows<Thread>(
    `SELECT thread_id, name, state, daemon, idle, stack, time, service, host\nFROM threads ${ofDump} ORDER BY thread_id`,
    around,
  );
  const links = useRows<Link>(`SELECT * FROM ${call("lock_chains", around)}\n${ofDump} ORDER BY chain, position`);
  const doing = (link: Link) => {
    const thread = threads.data?.find((each) => each.thread_id === link.thread_id);
    const leaf = thread?.stack.at(-1);
    return thread ? `${thread.state.replace("_", " ")}${leaf ? ` in ${shortName(leaf)}` : ""}` : "not in the dump";
  };
  const page = (all: Thread[]) => {
    const { service = "", host = "", time: taken = "" } = all[0] ?? {};
    const q = and(matcher("service", service), host && matcher("host", host), "type=threads, idle=false");
    const count = (keep: (thread: Thread) => boolean | null) => number(all.filter(keep).length);
    return (
      <div class="stack">
        <div class="bar">
          <a class="button" href={href("locks")}>
            ← All dumps
          </a>
          <h2 class="grow">
            {[service, host].filter((name) => name && name !== "default").join(" · ") || "Thread dump"}{" "}
            <span class="hint">{dateTime(taken)} UTC</span>
          </h2>
          <a class="button" href={href("explore", { q, by: "app" })}>
            This process's dumps as a flame graph
          </a>
        </div>
        {links.data && <Diagnosis links={links.data} />}
        <Figures
          figures={[
            ["Threads", number(all.length)],
            ["Working", count((thread) => !thread.idle)],
            ["Idle", count((thread) => thread.idle)],
            ["Waiting for a lock", number(links.data?.filter((link) => link.lock_class !== null).length)],
            ["Daemon", count((thread) => thread.daemon)],
          ]}
        />
        {links.data?.length !== 0 && (
          <Panel
            title="Wait-for graph"
            hint="An arrow points to the lock's holder. Pick a box to see its stack."
            source={links}
          >
            <Loaded from={links}>{(rows) => <WaitGraph links={rows} doing={doing} />}</Loaded>
          </Panel>
        )}
        <div class="split">
          <Stacks threads={threads} />
          <div class="stack">
            <Tally by="state" threads={all} />
            <Tally by="pool" threads={all} />
          </div>
        </div>
      </div>
    );
  };
  return (
    <Loaded from={threads} empty="This dump is not in the store. It may have expired.">
      {page}
    </Loaded>
  );
}
