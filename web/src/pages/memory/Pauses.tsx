// How long the collector stops each process, when, and why.

import { useMemo } from "preact/hooks";

import { sum } from "../../collections";
import { Chart } from "../../components/Chart";
import { Meter } from "../../components/marks";
import { Loaded, Panel } from "../../components/Panel";
import type { Plot } from "../../components/plot";
import { ScopeBar } from "../../components/ScopeBar";
import { type Column, Table } from "../../components/Table";
import { FindingsPanel } from "../../findings/Findings";
import { PAUSE_KINDS, useFindings } from "../../findings/rows";
import { number, percent, seconds, span, withoutNoService } from "../../format";
import type { PauseCauseRow, PauseRow, PauseSpanRow } from "../../generated";
import { type Loading, useRows } from "../../load";
import { WhyEmpty } from "../../presence";
import { changed, useParams } from "../../route";
import { useScope } from "../../scope";
import { and, ofProcess } from "../../selector";
import { call, type Columns, equals } from "../../sql";

interface OverTimeProps {
  title: string;
  spans: Loading<PauseSpanRow[]>;
  valueOf: (row: PauseSpanRow) => number;
  format: (value: number) => string;
}

function OverTime({ title, spans, valueOf, format }: OverTimeProps) {
  const plot = useMemo((): Plot => {
    const rows = spans.data ?? [];
    const series: Plot["series"] = [{ label: title, colour: "series-1", kind: "bars", values: rows.map(valueOf) }];
    return { times: rows.map((row) => seconds(row.time)), width: rows[0]?.span_seconds ?? 0, series, format };
  }, [spans.data]);
  return (
    <Panel title={title} hint={plot.width > 0 && `${span(plot.width)} a bar, in UTC.`} source={spans}>
      <Loaded from={spans} empty="This process has no pauses to plot." hideNotes>
        {() => <Chart plot={plot} label={title} height={160} />}
      </Loaded>
    </Panel>
  );
}

function Detail({ process }: { process: PauseRow }) {
  const selector = and(useScope().selector, ofProcess(process));
  const isOwn = (c: Columns<{ process: string }>) => equals(c.process, process.process);
  const spans = useRows(
    call("gc_pause_timeline", selector)
      .where(isOwn)
      .orderBy((c) => c.time),
  );
  const causes = useRows(
    call("gc_pause_causes", selector)
      .where(isOwn)
      .orderBy((c) => `${c.paused_seconds} DESC`),
  );
  const whole = sum(causes.data ?? [], (row) => row.paused_seconds) || 1;
  const columns: Column<PauseCauseRow>[] = [
    {
      title: "Cause",
      kind: "prose",
      cell: (row) => [row.cause ?? "Not logged", row.failure].filter(Boolean).join(", "),
    },
    { title: "Collection", cell: (row) => row.scope },
    { title: "Pauses", kind: "number", cell: (row) => number(row.pauses) },
    { title: "Longest", kind: "number", cell: (row) => span(row.max_seconds) },
    {
      title: "In all",
      kind: "number",
      cell: (row) => <Meter share={row.paused_seconds / whole}>{span(row.paused_seconds)}</Meter>,
    },
  ];
  return (
    <>
      <div class="halves">
        <OverTime title="Time paused" spans={spans} valueOf={(row) => row.paused_seconds} format={span} />
        <OverTime title="Longest pause" spans={spans} valueOf={(row) => row.max_seconds} format={span} />
      </div>
      <Panel title="Causes" hint={`${withoutNoService(process.process)}, the costliest first.`} source={causes}>
        <Loaded from={causes} empty="The log names no causes." hideNotes>
          {(rows) => <Table rows={rows} columns={columns} pageSize={8} />}
        </Loaded>
      </Panel>
    </>
  );
}

const COLUMNS: Column<PauseRow>[] = [
  {
    title: "Process",
    kind: "wide",
    cell: (row) => <a href={changed({ process: row.process })}>{withoutNoService(row.process)}</a>,
  },
  { title: "Collector", cell: (row) => row.collector || "–" },
  { title: "Pauses", kind: "number", cell: (row) => number(row.pauses) },
  { title: "Median", kind: "number", cell: (row) => span(row.p50_seconds) },
  { title: "99th percentile", kind: "number", cell: (row) => span(row.p99_seconds) },
  { title: "Longest", kind: "number", cell: (row) => span(row.max_seconds) },
  { title: "Stalled", kind: "number", cell: (row) => span(row.stalled_seconds || null) },
  {
    title: "Time stopped",
    kind: "number",
    cell: (row) => <Meter share={row.time_share ?? 0}>{percent(row.time_share)}</Meter>,
  },
];

export function Pauses() {
  const { selector } = useScope();
  const wanted = useParams().process;
  const findings = useFindings(selector, { kinds: PAUSE_KINDS });
  const processes = useRows(
    call("gc_pauses", selector).orderBy((c) => `${c.time_share} DESC NULLS LAST, ${c.process}`),
  );
  const picked = processes.data?.find((row) => row.process === wanted) ?? processes.data?.[0];
  const empty = (
    <WhyEmpty evidence="collections">
      No pauses are recorded here. Drop a JFR recording, or a log written with <code>-Xlog:gc*</code>.
    </WhyEmpty>
  );
  return (
    <>
      <ScopeBar />
      <FindingsPanel
        from={findings}
        empty="That takes GC logs. Pauses that a leak causes are told with the leak."
        linkOf={() => undefined}
      />
      <Panel title="Pauses" hint="The process that is stopped most comes first." source={processes}>
        <Loaded from={processes} empty={empty} hideNotes>
          {(rows) => <Table rows={rows} columns={COLUMNS} pageSize={8} isSelected={(row) => row === picked} />}
        </Loaded>
      </Panel>
      {picked && <Detail process={picked} />}
    </>
  );
}
