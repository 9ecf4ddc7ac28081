// Who holds the locks that others wait for: by site, over time, and dump by dump.

import { useMemo } from "preact/hooks";

import { distinct, sum } from "../collections";
import { type Bucket, stacked } from "../components/buckets";
import { Chart } from "../components/Chart";
import { Badge, Callout, Meter, Name } from "../components/controls";
import { Loaded, Panel } from "../components/Panel";
import { ScopeBar } from "../components/ScopeBar";
import { type Column, Table } from "../components/Table";
import { className, counted, dateTime, number, percent, seconds, shortName, span } from "../format";
import { type Loading, useRows } from "../load";
import { href, update } from "../route";
import { useScope } from "../scope";
import { and, call, literal, matcher, setting, without } from "../selector";

interface Site {
  lock_class: string;
  holder_site: string | null;
  waiter_site: string | null;
  waits: number;
  max_waiters: number | null;
  dumps: number;
  hosts: number;
  wait_seconds: number | null;
}

interface DumpRow {
  dump_id: string;
  time: string;
  service: string;
  host: string;
  threads: number;
  waiting: number;
  deadlocked: number;
  first_time: string;
  last_time: string;
}

interface FollowedThread {
  service: string;
  host: string;
  thread: string;
  state: string;
  site: string | null;
  seconds: number;
  cores?: number | null;
}

const MOST_DUMPS = 500;
const MOST_BARS = 240;
const STEPS = [1, 10, 60, 300, 1800, 3600, 6 * 3600, 86_400];

function dumpsSql(selector: string): string {
  return `SELECT dumps.*, coalesce(waiting, 0) AS waiting, coalesce(deadlocked, 0) AS deadlocked,
  min(time) OVER () AS first_time, max(time) OVER () AS last_time
FROM (SELECT dump_id, time, service, host, count(*) AS threads FROM threads GROUP BY 1, 2, 3, 4) dumps
LEFT JOIN (
  SELECT dump_id, count(lock_class) AS waiting, count(*) FILTER (WHERE deadlocked) AS deadlocked
  FROM ${call("lock_chains", selector)} GROUP BY 1) waits ON waits.dump_id = dumps.dump_id
ORDER BY deadlocked DESC, waiting DESC, time DESC LIMIT ${MOST_DUMPS}`;
}

function dumpAddress({ dump_id: id, time: at }: DumpRow): string {
  return href("dump", { id, at });
}

function Sites({ sites }: { sites: Loading<Site[]> }) {
  const site = (name: string | null) => (name === null ? <span class="hint">not recorded</span> : <Name name={name} />);
  const rows = sites.data ?? [];
  // Waits seen in dumps and waits recorded by a profiler are different things, so each is a share of its own kind.
  const shareOf = (row: Site) =>
    row.waits / (sum(rows, (other) => (other.dumps > 0 === row.dumps > 0 ? other.waits : 0)) || 1);
  const waited: Column<Site> = { title: "Time waited", kind: "number", cell: (row) => span(row.wait_seconds) };
  const columns: Column<Site>[] = [
    { title: "Holder took it in", kind: "wide", cell: (row) => site(row.holder_site) },
    {
      title: "Lock",
      cell: (row) => (
        <div class="code clip" title={row.lock_class}>
          {className(row.lock_class) || "–"}
        </div>
      ),
    },
    { title: "Most waiters wait in", kind: "wide", cell: (row) => site(row.waiter_site) },
    {
      title: "Waits",
      kind: "number",
      cell: (row) => (
        <Meter share={shareOf(row)}>
          <span class="hint">{number(row.waits)}</span> {percent(shareOf(row))}
        </Meter>
      ),
    },
    ...(rows.some((row) => row.wait_seconds !== null) ? [waited] : []),
    { title: "At once", kind: "number", cell: (row) => number(row.max_waiters) },
    { title: "Dumps", kind: "number", cell: (row) => number(row.dumps || null) },
    { title: "Hosts", kind: "number", cell: (row) => number(row.hosts) },
  ];
  return (
    <Panel title="Contention" hint="By where the holder took the lock. That is the code to fix." source={sites}>
      <Loaded from={sites} empty="No thread waited for a lock here. Thread dumps and lock profiles show contention.">
        {() => <Table rows={rows} columns={columns} pageSize={8} />}
      </Loaded>
    </Panel>
  );
}

function WaitsOverTime({ title, sql, where }: { title: string; sql: string; where?: string }) {
  const buckets = useRows<Bucket>(sql, where);
  const plot = useMemo(() => {
    const whole = stacked(buckets.data ?? []);
    return { ...whole, series: whole.series.map((series) => ({ ...series, label: shortName(series.label) })) };
  }, [buckets.data]);
  return (
    <Panel title={title} hint="In UTC. Drag to narrow." source={buckets}>
      <Loaded from={buckets} empty="No waits in this range." hideNotes>
        {() => <Chart plot={plot} label={title} height={130} onSelect={(from, to) => update({ from, to })} />}
      </Loaded>
    </Panel>
  );
}

function dumpWaitsSql({ first_time, last_time }: DumpRow): string {
  const least = (seconds(last_time) - seconds(first_time)) / MOST_BARS;
  const step = STEPS.find((each) => each >= least) ?? Math.ceil(least);
  return `SELECT date_bin(INTERVAL ${literal(`${step} seconds`)}, time) AS time, coalesce(holder_site, lock_class) AS name,
  count(*) AS value, 'waits' AS unit, ${step} AS step_seconds
FROM lock_waits GROUP BY 1, 2`;
}

function Dumps({ dumps }: { dumps: Loading<DumpRow[]> }) {
  const columns: Column<DumpRow>[] = [
    { title: "Time (UTC)", cell: (row) => <a href={dumpAddress(row)}>{dateTime(row.time)}</a> },
    { title: "Process", kind: "wide", cell: (row) => [row.service, row.host].filter(Boolean).join(" · ") },
    { title: "Threads", kind: "number", cell: (row) => number(row.threads) },
    {
      title: "Waiting for a lock",
      kind: "number",
      cell: (row) => (
        <>
          {row.deadlocked > 0 && <Badge word="deadlock" />} {number(row.waiting)}
        </>
      ),
    },
  ];
  const hint =
    dumps.data?.length === MOST_DUMPS ? `The worst ${MOST_DUMPS}.` : "Worst first. Open one for its wait-for graph.";
  return (
    <Panel title="Dumps" hint={hint} source={dumps}>
      <Loaded
        from={dumps}
        empty="No thread dumps here. Drop one on this page, such as the output of jcmd PID Thread.print."
      >
        {(rows) => <Table rows={rows} columns={columns} pageSize={10} />}
      </Loaded>
    </Panel>
  );
}

function Followed({ kind }: { kind: "stuck" | "hot" }) {
  const { labels, selector } = useScope();
  const threads = useRows<FollowedThread>(`SELECT * FROM ${call(`${kind}_threads`, selector)} LIMIT 200`);
  const stacks = ({ service, host, thread }: FollowedThread) =>
    href("explore", {
      q: and(
        setting(setting(without(labels, "type"), "service", service), "host", host),
        "type=threads",
        matcher("thread", thread),
      ),
    });
  const columns: Column<FollowedThread>[] = [
    {
      title: "Thread",
      cell: (row) => (
        <a class="clip" href={stacks(row)}>
          {row.thread || "(unnamed)"}
        </a>
      ),
    },
    { title: "Host", cell: (row) => <div class="clip">{row.host || "–"}</div> },
    { title: "In", kind: "wide", cell: (row) => <Name name={row.site ?? "–"} /> },
    kind === "stuck"
      ? { title: "For", kind: "number", cell: (row) => span(row.seconds) }
      : { title: "Cores", kind: "number", cell: (row) => number(row.cores) },
  ];
  const [title, hint, empty] =
    kind === "stuck"
      ? ["Stuck threads", "The same stack in dump after dump.", "No thread stayed in one place."]
      : ["Busiest threads", "By CPU time between dumps.", "These dumps show no CPU time being used."];
  return (
    <Panel title={title} hint={hint} source={threads}>
      <Loaded from={threads} empty={empty}>
        {(rows) => <Table rows={rows} columns={columns} pageSize={4} />}
      </Loaded>
    </Panel>
  );
}

export function Locks() {
  const { selector } = useScope();
  const sites = useRows<Site>(`SELECT * FROM ${call("contention", selector)}`);
  const dumps = useRows<DumpRow>(dumpsSql(selector), selector);
  const [worst] = dumps.data ?? [];
  const deadlocks = (dumps.data ?? []).filter((dump) => dump.deadlocked > 0);
  const profiled = call("timeline", and(selector, matcher("type", "lock|block|mutex", "=~")), "lock_class");
  return (
    <>
      <ScopeBar />
      {worst && deadlocks.length > 0 && (
        <Callout tone="bad" title={`Deadlock in ${distinct(deadlocks.map((dump) => dump.service)).join(", ")}`}>
          It shows in {counted(deadlocks.length, "dump")}, with up to {counted(worst.deadlocked, "thread")} stuck for
          good. <a href={dumpAddress(worst)}>See the cycle</a>
        </Callout>
      )}
      <Sites sites={sites} />
      {!!worst?.waiting && <WaitsOverTime title="Waits in dumps" sql={dumpWaitsSql(worst)} where={selector} />}
      {sites.data?.some((site) => site.dumps === 0) && (
        <WaitsOverTime title="Waits in profiles" sql={`SELECT * FROM ${profiled}`} />
      )}
      <div class="halves">
        <Dumps dumps={dumps} />
        {worst && (
          <div class="stack">
            <Followed kind="stuck" />
            <Followed kind="hot" />
          </div>
        )}
      </div>
    </>
  );
}
