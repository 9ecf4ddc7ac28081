// Threads followed from dump to dump: those that stay in one place, and those that use most CPU.

import { Badge, Name } from "../components/marks";
import { Loaded, Panel } from "../components/Panel";
import { type Column, Table } from "../components/Table";
import { cores, number, processName, span } from "../format";
import type { HotThreadRow } from "../generated";
import { type Loading, useRows } from "../load";
import { href } from "../route";
import { useScope } from "../scope";
import { and, matcher, ofProcess } from "../selector";
import { call, count, type RowOf, table, typed } from "../sql";

const MOST_ROWS = 200;

type Followed = Pick<HotThreadRow, "service" | "release" | "host" | "instance" | "thread" | "site">;

/** Threads that stand together share a row. Sleepers are most often between two turns of work, so they come last. */
function stuckSql(selector: string) {
  return call("stuck_threads", selector)
    .pick("service", "release", "host", "instance", "state", "site", "ongoing")
    .add((c) => ({
      threads: count(),
      asleep: typed<boolean>(`bool_and(${c.stack}[-1] ~* 'sleep')`),
      thread: typed<string>(`min(${c.thread})`),
      longest: typed<number>(`max(${c.seconds})`),
    }))
    .groupBy((c) => [c.service, c.release, c.host, c.instance, c.state, c.site, c.ongoing])
    .orderBy((c) => `${c.asleep}, ${c.ongoing} DESC, ${c.threads} DESC, ${c.state} <> 'blocked', ${c.longest} DESC`)
    .limit(MOST_ROWS);
}

type Stuck = RowOf<typeof stuckSql>;

function stacksOf(row: Followed, narrowing: string): string {
  return href("explore", { idle: "keep", q: and(ofProcess(row), "type=threads", narrowing) });
}

const PLACE: Column<Followed>[] = [
  { title: "In", kind: "wide", cell: (row) => <Name name={row.site ?? "–"} /> },
  { title: "Process", cell: (row) => <div class="clip">{processName(row) || "–"}</div> },
];

function threadLink(row: Followed) {
  return <a href={stacksOf(row, matcher("thread", row.thread))}>{row.thread || "(unnamed)"}</a>;
}

function hintOf(text: string, { data }: Loading<unknown[]>): string {
  return data?.length === MOST_ROWS ? `${text} The first ${MOST_ROWS}.` : text;
}

/** The server's note says if no process has two dumps. Only then is nothing known. */
function unlessTooFew({ notes }: Loading<unknown>, text: string): string {
  return notes?.length ? "These dumps cannot show this." : text;
}

export function StuckThreads() {
  const stuck = useRows(stuckSql(useScope().selector));
  const names = (row: Stuck) =>
    row.threads === 1 ? (
      threadLink(row)
    ) : (
      <a href={stacksOf(row, and(matcher("state", row.state), row.site ? matcher("stack", row.site) : ""))}>
        {row.thread} and {number(row.threads - 1)} more
      </a>
    );
  const columns: Column<Stuck>[] = [
    { title: "Threads", kind: "wide", cell: names },
    {
      title: "State",
      cell: (row) => (
        <Badge word={row.asleep ? "asleep" : row.state} tone={row.state === "blocked" ? "bad" : "plain"} />
      ),
    },
    ...PLACE,
    { title: "For", kind: "number", cell: (row) => `${span(row.longest || null)}${row.ongoing ? "" : ", then moved"}` },
  ];
  return (
    <Panel title="Stuck threads" hint={hintOf("The same stack in dump after dump.", stuck)} source={stuck}>
      <Loaded from={stuck} empty={unlessTooFew(stuck, "No thread at work stayed in one place.")}>
        {(rows) => <Table rows={rows} columns={columns} pageSize={10} />}
      </Loaded>
    </Panel>
  );
}

export function BusyThreads() {
  const { selector } = useScope();
  const hot = useRows(call("hot_threads", selector).limit(MOST_ROWS));
  const timed = table("threads")
    .pick("time")
    .where((c) => `${c.cpu_seconds} IS NOT NULL`)
    .limit(1);
  const hasTimes = useRows(hot.data?.length === 0 ? timed : undefined, selector).data?.length;
  const reason = hasTimes ? "No thread used CPU time between these dumps." : "These dumps do not record CPU times.";
  const columns: Column<HotThreadRow>[] = [
    { title: "Thread", kind: "wide", cell: threadLink },
    ...PLACE,
    { title: "Cores", kind: "number", cell: (row) => cores(row.cores) },
  ];
  return (
    <Panel title="Busiest threads" hint={hintOf("By CPU time between dumps.", hot)} source={hot}>
      <Loaded from={hot} empty={hasTimes === undefined ? "" : unlessTooFew(hot, reason)}>
        {(rows) => <Table rows={rows} columns={columns} pageSize={10} />}
      </Loaded>
    </Panel>
  );
}
