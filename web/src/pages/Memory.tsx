// Leak or churn: the findings, each process's floors, the classes that grow and where bytes are born.

import { useMemo } from "preact/hooks";

import { distinct } from "../collections";
import { Chart, type Plot, type Series } from "../components/Chart";
import { Badge, Callout, Field, Figures, Meter, Name } from "../components/controls";
import { FindingsPanel, useFindings } from "../components/Findings";
import { Loaded, Notes, Panel } from "../components/Panel";
import { ScopeBar } from "../components/ScopeBar";
import { type Column, Table } from "../components/Table";
import { bytes, number, percent, rate, seconds, signed, span } from "../format";
import type { AllocationRow, MemoryClassRow, MemoryFloorRow, MemoryReleaseRow, MemoryRow } from "../generated";
import { useRows } from "../load";
import { changed, href, update, useParams } from "../route";
import { useScope } from "../scope";
import { setting } from "../selector";
import { call, type Columns, equals } from "../sql";

/** The columns that hold a figure. */
type Measured = { [Name in keyof MemoryRow]: MemoryRow[Name] extends number | null ? Name : never }[keyof MemoryRow];

const FIGURES: [string, Measured, (value: number) => string][] = [
  ["Floor", "floor_bytes", bytes],
  ["Heap limit", "limit_bytes", bytes],
  ["Allocation", "alloc_bytes_per_s", rate],
  ["Collections", "collections", number],
  ["Gen 0", "gen0_collections", number],
  ["Gen 1", "gen1_collections", number],
  ["Gen 2", "gen2_collections", number],
  ["Induced", "induced_collections", number],
  ["Time in GC", "gc_time_share", percent],
  ["Longest pause", "max_pause_seconds", span],
  ["Large objects", "large_object_bytes", bytes],
  ["Pinned objects", "pinned_object_bytes", bytes],
  ["Free in the heap", "free_share", percent],
  ["Footprint", "footprint_bytes", bytes],
  ["Outside the heap", "outside_heap_bytes", bytes],
  ["Largest heap that fits", "largest_heap_bytes", bytes],
  ["Restarts", "restarts", number],
];

function gain(value: number | null, show: (size: number) => string): string {
  return value === null ? "–" : signed(value, show);
}

function floorPlot(floors: MemoryFloorRow[]): Plot {
  const values = (pick: (floor: MemoryFloorRow) => number | null) => floors.map(pick);
  const scopes = (used: boolean) =>
    distinct(floors.filter((floor) => floor.used === used).map((floor) => floor.scope)).join(", ");
  const series: Series[] = [
    {
      label: `Other floors (${scopes(false)})`,
      colour: "series-rest",
      kind: "points",
      values: values((floor) => (floor.used ? null : floor.bytes)),
    },
    { label: "Trend", colour: "series-1", kind: "dashes", values: values((floor) => floor.trend_bytes) },
    {
      label: `Floors used (${scopes(true)})`,
      colour: "series-0",
      kind: "points",
      values: values((floor) => (floor.used ? floor.bytes : null)),
    },
  ];
  return {
    times: floors.map((floor) => seconds(floor.time)),
    width: 0,
    series: series.filter((each) => each.values.some((value) => value !== null)),
    format: bytes,
    isBytes: true,
  };
}

function Detail({ process }: { process: MemoryRow }) {
  const { selector } = useScope();
  const ofProcess = (c: Columns<{ process: string }>) => equals(c.process, process.process);
  const floors = useRows(
    call("memory_floors", selector)
      .where(ofProcess)
      .orderBy((c) => c.time),
  );
  const classes = useRows(call("memory_classes", selector).where(ofProcess));
  const plot = useMemo(() => floorPlot(floors.data ?? []), [floors.data]);
  const figures = FIGURES.flatMap(([label, key, show]): [string, string][] => {
    const value = process[key];
    return value ? [[label, show(value)]] : [];
  });
  const columns: Column<MemoryClassRow>[] = [
    {
      title: "Class",
      kind: "wide",
      cell: (row) =>
        row.application ? (
          <b>
            <Name name={row.class} isClass />
          </b>
        ) : (
          <Name name={row.class} isClass />
        ),
    },
    { title: "Size", kind: "number", cell: (row) => bytes(row.bytes) },
    {
      title: "Gained",
      kind: "number",
      cell: (row) => (
        <span title={`${gain(row.instances_gained, number)} instances`}>{gain(row.bytes_gained, bytes)}</span>
      ),
    },
  ];
  return (
    <>
      <Callout tone="plain" title={`${process.process}: ${process.verdict}`}>
        {process.reason} {process.missing} <Notes notes={process.notes} />
      </Callout>
      {figures.length > 0 && <Figures figures={figures} />}
      <div class="split">
        <Panel title="Floors" hint="The heap after each collection, in UTC. Peaks say nothing." source={floors}>
          <Loaded from={floors} empty="This process has no collections to plot." hideNotes>
            {() => <Chart plot={plot} label="Heap floors over time" height={230} />}
          </Loaded>
        </Panel>
        <Panel title="Classes" hint="The application's own are in bold." source={classes}>
          <Loaded
            from={classes}
            empty="No histograms. Send two, minutes apart, from jcmd PID GC.class_histogram or dotnet-gcdump report."
            hideNotes
          >
            {(rows) => (
              <Table
                rows={rows}
                columns={columns}
                pageSize={8}
                isSelected={(row) => row.class === process.growing_class}
              />
            )}
          </Loaded>
        </Panel>
      </div>
    </>
  );
}

function Allocations({ service }: { service: string | undefined }) {
  const { labels, selector } = useScope();
  const source = call("allocations", service ? setting(selector, "service", service) : selector);
  const allocations = useRows(source.limit(100));
  const site = (row: AllocationRow) => {
    const [q, fn] = [
      setting(setting(labels, "service", row.service), "type", "alloc"),
      row.app_frame ?? row.stack.at(-1),
    ];
    return (
      <a class="plain" href={href("explore", { q, fn })}>
        <Name name={fn ?? "–"} />
      </a>
    );
  };
  const columns: Column<AllocationRow>[] = [
    { title: "Site", kind: "wide", cell: site },
    { title: "Leaf", kind: "wide", cell: (row) => <Name name={row.stack.at(-1) ?? "–"} /> },
    { title: "Rate", kind: "number", cell: (row) => rate(row.bytes_per_s) },
    { title: "Share", kind: "number", cell: (row) => <Meter share={row.share}>{percent(row.share)}</Meter> },
  ];
  return (
    <Panel title="Allocation" hint="These show where objects are born, not which survive." source={allocations}>
      <Loaded
        from={allocations}
        empty="No allocation profile. Record JFR with settings=profile, or asprof -e alloc."
        hideNotes
      >
        {(rows) => <Table rows={rows} columns={columns} pageSize={8} />}
      </Loaded>
    </Panel>
  );
}

function ByRelease() {
  const rates = useRows(call("memory_releases", useScope().selector).where((c) => `${c.previous} IS NOT NULL`));
  const columns: Column<MemoryReleaseRow>[] = [
    { title: "Release", kind: "wide", cell: (row) => `${row.service} ${row.previous} → ${row.release}` },
    { title: "Before", kind: "number", cell: (row) => rate(row.previous_alloc_bytes_per_s) },
    { title: "After", kind: "number", cell: (row) => rate(row.alloc_bytes_per_s) },
    { title: "Change", kind: "number", cell: (row) => <b>{gain(row.alloc_change, percent)}</b> },
  ];
  return (
    <Panel title="Allocation by release" source={rates}>
      <Loaded from={rates} empty="This takes GC logs or counters of two releases." hideNotes>
        {(rows) => <Table rows={rows} columns={columns} pageSize={8} />}
      </Loaded>
    </Panel>
  );
}

export function Memory() {
  const { selector } = useScope();
  const { process: wanted, limit = "", footprint = "" } = useParams();
  const processes = useRows(call("memory", selector, limit || null, footprint || null));
  const findings = useFindings(selector, {
    kinds: ["leak", "memory_limit", "gc_thrash", "long_pauses"],
    container_limit: limit,
    footprint,
  });
  const picked = processes.data?.find((row) => row.process === wanted) ?? processes.data?.[0];
  const columns: Column<MemoryRow>[] = [
    { title: "Process", kind: "wide", cell: (row) => <a href={changed({ process: row.process })}>{row.process}</a> },
    { title: "Pattern", cell: (row) => <Badge word={row.verdict} tone="plain" /> },
    { title: "Collector", cell: (row) => row.collector || "–" },
    { title: "Floor", kind: "number", cell: (row) => bytes(row.floor_bytes) },
    { title: "Slope", kind: "number", cell: (row) => gain(row.slope_bytes_per_s, rate) },
    { title: "Allocation", kind: "number", cell: (row) => rate(row.alloc_bytes_per_s) },
    { title: "Full in", kind: "number", cell: (row) => span(row.seconds_to_limit) },
    { title: "Growing class", kind: "wide", cell: (row) => <Name name={row.growing_class ?? "–"} isClass /> },
  ];
  const sizes = (
    <>
      <Field
        label="Container limit"
        placeholder="Container limit, as 2GiB"
        value={limit}
        onChange={(text) => update({ limit: text })}
      />
      <Field
        label="Footprint"
        placeholder="Footprint, as 1.5GiB"
        value={footprint}
        onChange={(text) => update({ footprint: text })}
      />
    </>
  );
  return (
    <>
      <ScopeBar />
      <FindingsPanel from={findings} empty="That takes GC logs or runtime counters." linkOf={() => undefined} />
      <Panel
        title="Processes"
        hint="What the floors of each show, whether or not it still runs."
        actions={sizes}
        source={processes}
      >
        <Loaded
          from={processes}
          empty="No GC logs or runtime counters here. Drop a log written with -Xlog:gc*, or the output of dotnet-counters."
        >
          {(rows) => <Table rows={rows} columns={columns} pageSize={8} isSelected={(row) => row === picked} />}
        </Loaded>
      </Panel>
      {picked && <Detail process={picked} />}
      {processes.data && (
        <div class="split">
          <Allocations service={picked?.service} />
          <ByRelease />
        </div>
      )}
    </>
  );
}
