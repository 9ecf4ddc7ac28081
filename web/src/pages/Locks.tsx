// Who holds the locks that others wait for: by site, over time, and dump by dump.

import { useMemo } from "preact/hooks";

import { distinct, sum } from "../collections";
import { stacked } from "../components/buckets";
import { Chart } from "../components/Chart";
import { Badge, Meter, Name } from "../components/marks";
import { Loaded, Panel } from "../components/Panel";
import { ScopeBar } from "../components/ScopeBar";
import { type Column, Table } from "../components/Table";
import { useFileOfDump } from "../drops/files";
import { FindingsPanel } from "../findings/Findings";
import { pageOf } from "../findings/links";
import { THREAD_KINDS, useFindings } from "../findings/rows";
import { className, dateTime, number, percent, processName, seconds, shortName, span } from "../format";
import type { ContentionRow, TimelineRow } from "../generated";
import { type Loading, useRows } from "../load";
import { WhyEmpty } from "../presence";
import { href, update } from "../route";
import { useScope } from "../scope";
import { and, anyOf, matcher } from "../selector";
import { call, count, literal, type RowOf, type Statement, table, typed } from "../sql";
import { BusyThreads, StuckThreads } from "./FollowedThreads";

const MOST_DUMPS = 500;
/** The types of sample that record waits with the waiter's stack. */
const OF_WAITERS = "lock|native-lock|park|block";
const MOST_BARS = 240;
const STEPS = [1, 10, 60, 300, 1800, 3600, 6 * 3600, 86_400];

function dumpsSql(selector: string) {
  const deadlocked = call("deadlocked_dumps", selector)
    .pick("dump_id")
    .add(() => ({ has_cycle: typed<boolean>("true") }));
  return table("dumps")
    .pick("dump_id", "time", "service", "host", "instance", "threads")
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

function dumpAddress({ dump_id: id, time: at }: DumpRow): string {
  return href("dump", { id, at });
}

/** The dump in which most threads waited there, or else the stacks that a profiler recorded. */
function waitsAddress(
  { dumps, lock_class, holder_site, waiter_site, seen_from }: ContentionRow,
  labels: string,
): string {
  if (dumps > 0) return href("dump", { lock: JSON.stringify([lock_class, holder_site]) });
  const types = seen_from === "holder" ? "mutex" : OF_WAITERS;
  const q = and(labels, matcher("type", types, "=~"), matcher("lock_class", lock_class));
  return href("explore", { q, fn: holder_site ?? waiter_site ?? "" });
}

function Sites({ sites }: { sites: Loading<ContentionRow[]> }) {
  const site = (name: string | null) => (name === null ? <span class="hint">not recorded</span> : <Name name={name} />);
  const [rows, { labels }] = [sites.data ?? [], useScope()];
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
    { title: "", cell: (row) => <a href={waitsAddress(row, labels)}>{row.dumps > 0 ? "Worst dump" : "Stacks"}</a> },
  ];
  return (
    <Panel title="Contention" hint="By where the holder took the lock. That is the code to fix." source={sites}>
      <Loaded
        from={sites}
        empty={
          <WhyEmpty evidence="waits">
            No wait for a lock is recorded here. The findings say whether one could have been.
          </WhyEmpty>
        }
      >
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
  const fileOf = useFileOfDump();
  const columns: Column<DumpRow>[] = [
    { title: "Time (UTC)", cell: (row) => <a href={dumpAddress(row)}>{dateTime(row.time)}</a> },
    { title: "Process", kind: "wide", cell: (row) => processName(row) || "–" },
    ...(fileOf ? [{ title: "File", kind: "wide", cell: fileOf } as const] : []),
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
        empty={
          <WhyEmpty evidence="dumps">
            No thread dumps here. Drop one on this page, such as the output of <code>jcmd PID Thread.print</code>.
          </WhyEmpty>
        }
      >
        {(rows) => <Table rows={rows} columns={columns} pageSize={10} />}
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
  const linkOf: typeof pageOf = (finding, labels) => (finding.name ? pageOf(finding, labels) : undefined);
  const classes = (sites.data ?? []).filter((site) => site.dumps === 0).map((site) => site.lock_class);
  const profiled = call(
    "timeline",
    and(selector, matcher("type", `${OF_WAITERS}|mutex`, "=~"), anyOf("lock_class", distinct(classes))),
    "lock_class",
  );
  return (
    <>
      <ScopeBar />
      <FindingsPanel from={findings} empty="That takes thread dumps." linkOf={linkOf} withHistory />
      <Sites sites={sites} />
      {!!worst?.waiting && <WaitsOverTime title="Waits in dumps" sql={dumpWaitsSql(worst)} where={selector} />}
      {classes.length > 0 && <WaitsOverTime title="Waits in profiles" sql={profiled} />}
      {worst && <StuckThreads />}
      <div class="halves">
        <Dumps dumps={dumps} />
        {worst && <BusyThreads />}
      </div>
    </>
  );
}
