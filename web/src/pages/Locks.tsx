// Who holds the locks that others wait for: by site, over time, and dump by dump.

import { useMemo } from "preact/hooks";

import { sum } from "../collections";
import { stacked } from "../components/buckets";
import { Chart } from "../components/Chart";
import { Badge, Meter, Name } from "../components/controls";
import { FindingsPanel, pageOf, THREAD_KINDS, useFindings } from "../components/Findings";
import { Loaded, Panel } from "../components/Panel";
import { ScopeBar } from "../components/ScopeBar";
import { type Column, Table } from "../components/Table";
import { className, dateTime, number, percent, seconds, shortName, span } from "../format";
import type { ContentionRow, HotThreadRow, StuckThreadRow, TimelineRow } from "../generated";
import { type Loading, useRows } from "../load";
import { href, update } from "../route";
import { useScope } from "../scope";
import { and, matcher, setting, without } from "../selector";
import { call, count, literal, type RowOf, type Statement, table, typed } from "../sql";

const MOST_DUMPS = 500;
const MOST_THREADS = 200;
const MOST_BARS = 240;
const STEPS = [1, 10, 60, 300, 1800, 3600, 6 * 3600, 86_400];

function dumpsSql(selector: string) {
  const deadlocked = call("deadlocked_dumps", selector)
    .pick("dump_id")
    .add(() => ({ has_cycle: typed<boolean>("true") }));
  return table("dumps")
    .pick("dump_id", "time", "service", "host", "threads")
    .add((c) => ({ waiting: c.lock_waits }))
    .join(deadlocked, "dump_id", "has_cycle")
    .add((c) => ({
      first_time: typed<string>(`min(${c.time}) OVER ()`),
      last_time: typed<string>(`max(${c.time}) OVER ()`),
    }))
    .orderBy((c) => `${c.has_cycle} DESC NULLS LAST, ${c.waiting} DESC, ${c.time} DESC`)
    .limit(MOST_DUMPS);
}

type DumpRow = RowOf<typeof dumpsSql>;
type FollowedThread = StuckThreadRow | HotThreadRow;

function dumpAddress({ dump_id: id, time: at }: DumpRow): string {
  return href("dump", { id, at });
}

function Sites({ sites }: { sites: Loading<ContentionRow[]> }) {
  const site = (name: string | null) => (name === null ? <span class="hint">not recorded</span> : <Name name={name} />);
  const rows = sites.data ?? [];
  // Waits seen in dumps and waits recorded by a profiler are different things, so each is a share of its own kind.
  const shareOf = (row: ContentionRow) =>
    row.waits / (sum(rows, (other) => (other.dumps > 0 === row.dumps > 0 ? other.waits : 0)) || 1);
  const waited: Column<ContentionRow> = { title: "Time waited", kind: "number", cell: (row) => span(row.wait_seconds) };
  const columns: Column<ContentionRow>[] = [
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
      <Loaded from={sites} empty="No wait for a lock is recorded here. Thread dumps and lock profiles show contention.">
        {() => <Table rows={rows} columns={columns} pageSize={8} />}
      </Loaded>
    </Panel>
  );
}

function WaitsOverTime({ title, sql, where }: { title: string; sql: Statement<TimelineRow>; where?: string }) {
  const buckets = useRows(sql, where);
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

function dumpWaitsSql({ first_time, last_time }: DumpRow): Statement<TimelineRow> {
  const least = (seconds(last_time) - seconds(first_time)) / MOST_BARS;
  const step = STEPS.find((each) => each >= least) ?? Math.ceil(least);
  return table("lock_waits")
    .select<TimelineRow>((c) => ({
      time: `date_bin(INTERVAL ${literal(`${step} seconds`)}, ${c.time})`,
      name: `coalesce(${c.holder_site}, ${c.lock_class})`,
      value: count(),
      unit: literal("waits"),
      step_seconds: String(step),
    }))
    .groupBy(() => ["1", "2"]);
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
          {row.has_cycle && <Badge word="deadlock" />} {number(row.waiting)}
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
  const threads = useRows<FollowedThread>(call(`${kind}_threads`, selector).limit(MOST_THREADS));
  const stacks = ({ service, host, thread }: FollowedThread) =>
    href("explore", {
      idle: "keep",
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
      : { title: "Cores", kind: "number", cell: (row) => number("cores" in row ? row.cores : null) },
  ];
  const [title, hint, empty] =
    kind === "stuck"
      ? ["Stuck threads", "The same stack in dump after dump.", "No thread stayed in one place."]
      : ["Busiest threads", "By CPU time between dumps.", "These dumps show no CPU time being used."];
  return (
    <Panel
      title={title}
      hint={threads.data?.length === MOST_THREADS ? `${hint} The first ${MOST_THREADS}.` : hint}
      source={threads}
    >
      <Loaded from={threads} empty={empty}>
        {(rows) => <Table rows={rows} columns={columns} pageSize={4} />}
      </Loaded>
    </Panel>
  );
}

export function Locks() {
  const { selector } = useScope();
  const sites = useRows(call("contention", selector));
  const dumps = useRows(dumpsSql(selector), selector);
  const [worst] = dumps.data ?? [];
  const findings = useFindings(selector, { kinds: THREAD_KINDS });
  const linkOf: typeof pageOf = (finding, labels) => (finding.status === "found" ? pageOf(finding, labels) : undefined);
  const profiled = call("timeline", and(selector, matcher("type", "lock|block|mutex", "=~")), "lock_class");
  return (
    <>
      <ScopeBar />
      <FindingsPanel from={findings} empty="That takes thread dumps." linkOf={linkOf} />
      <Sites sites={sites} />
      {!!worst?.waiting && <WaitsOverTime title="Waits in dumps" sql={dumpWaitsSql(worst)} where={selector} />}
      {sites.data?.some((site) => site.dumps === 0) && <WaitsOverTime title="Waits in profiles" sql={profiled} />}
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
