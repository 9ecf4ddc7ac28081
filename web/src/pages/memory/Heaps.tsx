// What keeps a heap dump's objects alive: its suspects, its dominator tree and its classes.

import { useCallback } from "preact/hooks";

import { useCell } from "../../cell";
import { Select } from "../../components/controls";
import { Badge, Meter, Name, Prose } from "../../components/marks";
import { Loaded, Panel } from "../../components/Panel";
import { ScopeBar } from "../../components/ScopeBar";
import { type Column, Table } from "../../components/Table";
import { byChange, byPackage } from "../../flame/colours";
import { FlamePanel } from "../../flame/FlamePanel";
import type { Tree } from "../../flame/tree";
import { viewOf, viewOfDifference } from "../../flame/views";
import { bytes, dateTime, justAfter, number, percent, processName, seconds, signed } from "../../format";
import type { HeapSuspectRow } from "../../generated";
import { useRows } from "../../load";
import { WhyEmpty } from "../../presence";
import { changed, update, useParams } from "../../route";
import { useScope } from "../../scope";
import { and, escaped, matcher, ofProcess } from "../../selector";
import { call, equals, type RowOf, table, typed } from "../../sql";
import { isDark } from "../../theme";

const MOST_ROWS = 200;

/** A histogram has no retained sizes. */
function heapsSql() {
  return table("heap_classes")
    .pick("time", "service", "release", "host", "instance")
    .add((c) => ({
      id: typed<string>(c.snapshot_id),
      objects: typed<number>(`sum(${c.instances})`),
      size: typed<number>(`sum(${c.bytes})`),
    }))
    .where((c) => `${c.retained_bytes} IS NOT NULL`)
    .groupBy((c) => [c.time, c.service, c.release, c.host, c.instance, c.snapshot_id])
    .orderBy((c) => `${c.time} DESC, ${c.size} DESC`)
    .limit(MOST_ROWS);
}

type Heap = RowOf<typeof heapsSql>;

function selectorOf(heap: Heap): string {
  return and(ofProcess(heap), "type=retained", matcher("from", heap.time), matcher("to", justAfter(heap.time)));
}

function Suspect({ suspect: { text, advice, field, share, gained_bytes } }: { suspect: HeapSuspectRow }) {
  return (
    <li>
      <span>
        <Badge word={gained_bytes === null ? percent(share) : signed(gained_bytes, bytes)} tone="plain" />
      </span>
      <div>
        <Prose text={text} />
        {advice && (
          <div class="advice">
            <Prose text={advice} />
          </div>
        )}
      </div>
      <span class="links">
        <a href={changed({ search: escaped(field), zoom: "" })}>Find it in the picture</a>
      </span>
    </li>
  );
}

function classesSql(heap: Heap) {
  return table("heap_classes")
    .pick("class", "instances", "bytes", "retained_bytes")
    .where((c) => equals(c.snapshot_id, heap.id))
    .orderBy((c) => `${c.retained_bytes} DESC`)
    .limit(MOST_ROWS);
}

function Classes({ heap }: { heap: Heap }) {
  const classes = useRows(
    classesSql(heap),
    and(matcher("service", heap.service), matcher("from", heap.time), matcher("to", justAfter(heap.time))),
  );
  const columns: Column<RowOf<typeof classesSql>>[] = [
    { title: "Class", kind: "wide", cell: (row) => <Name name={row.class ?? ""} isClass /> },
    {
      title: "Objects",
      kind: "number",
      cell: (row) => <span title={`${bytes(row.bytes)} of their own`}>{number(row.instances)}</span>,
    },
    {
      title: "Retained",
      kind: "number",
      cell: (row) => <Meter share={(row.retained_bytes ?? 0) / heap.size}>{bytes(row.retained_bytes)}</Meter>,
    },
  ];
  return (
    <Panel title="Classes" hint="By what their objects keep alive." source={classes}>
      <Loaded from={classes}>{(rows) => <Table rows={rows} columns={columns} />}</Loaded>
    </Panel>
  );
}

function Detail({ heap, earlier }: { heap: Heap; earlier: Heap[] }) {
  const { since } = useParams();
  const base = earlier.find((each) => each.id === since);
  const [head, dark] = [selectorOf(heap), useCell(isDark)];
  const suspects = useRows(call("heap_suspects", head, base ? selectorOf(base) : null));
  const palette = useCallback(
    (tree: Tree) =>
      tree.root.base ? byChange(tree, { part: "total", inShares: false }, false, dark) : byPackage(dark),
    [dark],
  );
  const sql = base ? viewOfDifference(selectorOf(base), head) : viewOf(head);
  const choices = earlier.map((each) => [each.id, `Growth since ${dateTime(each.time)} ${each.host}`] as const);
  const actions = earlier.length > 0 && (
    <Select
      label="Compare with"
      value={base?.id ?? ""}
      options={[["", "This dump alone"], ...choices]}
      onChange={(id) => update({ since: id, zoom: "" })}
    />
  );
  const [hint, empty] = base
    ? ["The fields that grew most.", "No field gained a tenth of the growth, and 1 MiB."]
    : [
        "One dump shows size, not growth, so a suspect may be a cache that is meant to be large.",
        "No field keeps a tenth of the heap, and 1 MiB.",
      ];
  return (
    <>
      <Panel title="Suspects" hint={hint} actions={actions} source={suspects}>
        <Loaded from={suspects} empty={empty}>
          {(rows) => (
            <ul class="findings">
              {rows.map((row) => (
                <Suspect suspect={row} />
              ))}
            </ul>
          )}
        </Loaded>
      </Panel>
      <div class="split">
        <FlamePanel sql={sql} selector={head} palette={palette} spotlight={undefined} hideNotes>
          <p class="hint">Each field or class is as wide as the memory that it keeps alive.</p>
        </FlamePanel>
        <Classes heap={heap} />
      </div>
    </>
  );
}

const COLUMNS: Column<Heap>[] = [
  {
    title: "Time (UTC)",
    cell: (row) => <a href={changed({ heap: row.id, since: "", zoom: "", search: "" })}>{dateTime(row.time)}</a>,
  },
  { title: "Process", kind: "wide", cell: (row) => processName(row) || "–" },
  { title: "Release", cell: (row) => row.release || "–" },
  { title: "Objects", kind: "number", cell: (row) => number(row.objects) },
  { title: "Size", kind: "number", cell: (row) => bytes(row.size) },
];

export function Heaps() {
  const heaps = useRows(heapsSql(), useScope().selector);
  const { heap: wanted } = useParams();
  const all = heaps.data ?? [];
  const picked = all.find((heap) => heap.id === wanted) ?? all[0];
  const earlier = all.filter((heap) => heap.service === picked?.service && seconds(heap.time) < seconds(picked.time));
  const empty = (
    <WhyEmpty evidence="heaps">
      No heap dumps here. Drop a small one on this page, or send the summary of any with{" "}
      <code>tepui ingest app.hprof --server URL</code>.
    </WhyEmpty>
  );
  return (
    <>
      <ScopeBar />
      <Panel title="Heap dumps" hint="Newest first." source={heaps}>
        <Loaded from={heaps} empty={empty}>
          {(rows) => <Table rows={rows} columns={COLUMNS} pageSize={4} isSelected={(row) => row === picked} />}
        </Loaded>
      </Panel>
      {picked && <Detail heap={picked} earlier={earlier} />}
    </>
  );
}
