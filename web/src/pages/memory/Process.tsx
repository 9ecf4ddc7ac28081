// One process's memory: its pattern, its floors, the classes that grow, and how it would fit a container.

import { useMemo } from "preact/hooks";

import { distinct } from "../../collections";
import { Chart } from "../../components/Chart";
import { Field } from "../../components/controls";
import { Callout, Figures, Name, Prose } from "../../components/marks";
import { Loaded, Notes, Panel } from "../../components/Panel";
import type { Plot, Series } from "../../components/plot";
import { type Column, Table } from "../../components/Table";
import { FindingList } from "../../findings/Findings";
import { useFindings } from "../../findings/rows";
import { bytes, gain, number, percent, rate, seconds, span, withoutNoService } from "../../format";
import type { MemoryClassRow, MemoryFloorRow, MemoryRow } from "../../generated";
import { useRows } from "../../load";
import { update, useParams } from "../../route";
import { useScope } from "../../scope";
import { and, ofProcess } from "../../selector";
import { call, type Columns, count, equals, table } from "../../sql";

/** The columns that hold a figure. */
type Measured = { [Name in keyof MemoryRow]: MemoryRow[Name] extends number | null ? Name : never }[keyof MemoryRow];

type Figure = [label: string, column: Measured, show: (value: number) => string];

const OF_A_CONTAINER: Figure[] = [
  ["Footprint", "footprint_bytes", bytes],
  ["Outside the heap", "outside_heap_bytes", bytes],
  ["Largest heap that fits", "largest_heap_bytes", bytes],
];

const FIGURES: Figure[] = [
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
  ...OF_A_CONTAINER,
  ["Restarts", "restarts", number],
];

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
    unit: "bytes",
  };
}

function FiguresOf({ process, of }: { process: MemoryRow; of: Figure[] }) {
  const figures = of.flatMap(([label, key, show]): [string, string][] => {
    const value = process[key];
    return value ? [[label, show(value)]] : [];
  });
  return figures.length > 0 ? <Figures figures={figures} /> : null;
}

/** Judges one process as if its container had the sizes that are typed here. They say nothing of any other. */
function Sizing({ process, selector }: { process: MemoryRow; selector: string }) {
  const { limit = "", footprint = "" } = useParams();
  const isAsked = limit !== "" || footprint !== "";
  const sized = call("memory", selector, limit || null, footprint || null).where((c) =>
    equals(c.process, process.process),
  );
  const [row] = useRows(isAsked ? sized : undefined).data ?? [];
  const findings = useFindings(isAsked ? selector : undefined, {
    kinds: ["leak", "memory_limit"],
    container_limit: limit,
    footprint,
  });
  const field = (label: string, key: string, value: string, example: string) => (
    <Field
      label={label}
      placeholder={`${label}, as ${example}`}
      value={value}
      onChange={(text) => update({ process: process.process, [key]: text })}
    />
  );
  const fields = (
    <>
      {field("Container limit", "limit", limit, "2GiB")}
      {field("Footprint", "footprint", footprint, "1.5GiB")}
    </>
  );
  return (
    <Panel title="In a container" hint="Judges the selected process alone." actions={fields} source={findings}>
      {row && <FiguresOf process={row} of={OF_A_CONTAINER} />}
      {isAsked && (
        <Loaded from={findings} empty="Nothing was judged." hideNotes>
          {(rows) => <FindingList findings={rows} linkOf={() => undefined} />}
        </Loaded>
      )}
    </Panel>
  );
}

function NoGrowth({ selector }: { selector: string }) {
  const snapshots = table("heap_classes").select((c) => ({ histograms: count(`DISTINCT ${c.snapshot_id}`) }));
  const [{ histograms } = { histograms: undefined }] = useRows(snapshots, selector).data ?? [];
  if (histograms === undefined) return null;
  if (histograms > 1) return <>No class grew steadily over its {number(histograms)} histograms.</>;
  const capture = "`jcmd PID GC.class_histogram` or `dotnet-gcdump report`";
  const text =
    histograms === 1
      ? "One histogram shows no growth. Send another, minutes later"
      : "No histograms. Send two, minutes apart";
  return <Prose text={`${text}, from ${capture}.`} />;
}

export function Process({ process }: { process: MemoryRow }) {
  const selector = and(useScope().selector, ofProcess(process));
  const isOwn = (c: Columns<{ process: string }>) => equals(c.process, process.process);
  const floors = useRows(
    call("memory_floors", selector)
      .where(isOwn)
      .orderBy((c) => c.time),
  );
  const classes = useRows(call("memory_classes", selector).where(isOwn));
  const plot = useMemo(() => floorPlot(floors.data ?? []), [floors.data]);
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
      <Callout tone="plain" title={`${withoutNoService(process.process)}: ${process.verdict}`}>
        <Prose text={process.reason} /> {process.missing && <Prose text={`Missing: ${process.missing}`} />}{" "}
        <Notes notes={process.notes} />
      </Callout>
      <FiguresOf process={process} of={FIGURES} />
      <div class="split">
        <Panel title="Floors" hint="The heap after each collection, in UTC. Peaks say nothing." source={floors}>
          <Loaded from={floors} empty="This process has no collections to plot." hideNotes>
            {() => <Chart plot={plot} label="Heap floors over time" height={230} />}
          </Loaded>
        </Panel>
        <Panel title="Classes" hint="The application's own are in bold." source={classes}>
          <Loaded from={classes} empty={<NoGrowth selector={selector} />} hideNotes>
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
      <Sizing process={process} selector={selector} />
    </>
  );
}
