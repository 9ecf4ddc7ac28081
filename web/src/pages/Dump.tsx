// One thread dump, explained: who waits for whom, threads by state and pool, and identical stacks together.

import { useMemo, useState } from "preact/hooks";

import { distinct, grouped, largest, sum } from "../collections";
import { Badge, Figures, Name, Search } from "../components/controls";
import { FindingsPanel, THREAD_KINDS, useFindings } from "../components/Findings";
import { Empty, Loaded, Panel } from "../components/Panel";
import { type Column, More, Table } from "../components/Table";
import { searchPattern } from "../flame/FlamePanel";
import { counted, dateTime, iso, isRuntime, justAfter, number, seconds, shortName } from "../format";
import type { TreeThread } from "../generated";
import { type Loading, useRows } from "../load";
import { amend, changed, href, useParams } from "../route";
import { and, matcher } from "../selector";
import { call, count, equals, type RowOf, table } from "../sql";
import { WaitGraph } from "./WaitGraph";

function threadsSql(id: string) {
  return table("threads")
    .pick(
      "thread_id",
      "name",
      "state",
      "daemon",
      "idle",
      "stack",
      "time",
      "service",
      "release",
      "host",
      "instance",
      "labels",
    )
    .where((c) => equals(c.dump_id, id))
    .orderBy((c) => c.thread_id);
}

type Thread = RowOf<typeof threadsSql>;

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

/** Picks one dump, by its labels and its instant. */
function selectorOf({ service, release, host, instance, labels, time }: Thread): string {
  const named = Object.entries({ service, release, host, instance }).map(([key, value]) => matcher(key, value));
  const others = Object.entries(labels).map(([key, value]) => matcher(`label.${key}`, value));
  return and(...named, ...others, matcher("from", time), matcher("to", justAfter(time)));
}

/** The others show only from one dump to the next. */
const ONE_DUMP_KINDS = THREAD_KINDS.filter((kind) => kind !== "thread_leak" && kind !== "cpu_spin");

function Verdicts({ thread }: { thread: Thread | undefined }) {
  const selector = thread && selectorOf(thread);
  const findings = useFindings(selector, { kinds: ONE_DUMP_KINDS });
  const ids = table("dumps").select(() => ({ dumps: count() }));
  const dumps = useRows(thread && ids, selector).data?.[0]?.dumps ?? 1;
  return (
    <FindingsPanel from={findings} empty="This dump lists no threads." linkOf={() => undefined} hideFacts>
      {dumps > 1 && <p class="hint">These are of {dumps} dumps, which have the same labels and the same time.</p>}
    </FindingsPanel>
  );
}

function OneDump({ id, at }: { id: string; at: string }) {
  // The time only spares the server from reading other dumps.
  const time = Math.floor(seconds(at));
  const around = Number.isNaN(time) ? "" : and(matcher("from", iso(time)), matcher("to", iso(time + 1)));
  const threads = useRows(threadsSql(id), around);
  const trees = useRows(call("lock_trees", around).where((c) => equals(c.dump_id, id)));
  const doing = (holder: TreeThread) => {
    const thread = threads.data?.find((each) => each.thread_id === holder.id);
    const leaf = thread?.stack.at(-1);
    return thread ? `${thread.state.replace("_", " ")}${leaf ? ` in ${shortName(leaf)}` : ""}` : "not in the dump";
  };
  const page = (all: Thread[]) => {
    const { service = "", host = "", time: taken = "" } = all[0] ?? {};
    const q = and(matcher("service", service), host && matcher("host", host), "type=threads");
    const howMany = (keep: (thread: Thread) => boolean | null) => number(all.filter(keep).length);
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
        <Verdicts thread={all[0]} />
        <Figures
          figures={[
            ["Threads", number(all.length)],
            ["Working", howMany((thread) => !thread.idle)],
            ["Idle", howMany((thread) => thread.idle)],
            ["Waiting for a lock", number(trees.data && sum(trees.data, (tree) => tree.waiting))],
            ["Daemon", howMany((thread) => thread.daemon)],
          ]}
        />
        {trees.data?.length !== 0 && (
          <Panel
            title="Wait-for graph"
            hint="An arrow points to the lock's holder. Pick a box to see its stack."
            source={trees}
          >
            <Loaded from={trees}>{(rows) => <WaitGraph trees={rows} doing={doing} />}</Loaded>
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

/** A finding names no dump. Its link has `among`, which selects where it was seen, and the latest such dump opens. */
export function Dump() {
  const { id = "", at = "", among = "" } = useParams();
  const latest = call("lock_trees", among)
    .pick("dump_id", "time", "waiting")
    .orderBy((c) => `${c.time} DESC, ${c.waiting} DESC`)
    .limit(1);
  const found = useRows(id || !among ? undefined : latest);
  if (id || !among) return <OneDump id={id} at={at} />;
  return (
    <Loaded from={found} empty="This dump is not in the store. It may have expired.">
      {([dump]) => dump && <OneDump id={dump.dump_id} at={dump.time} />}
    </Loaded>
  );
}
