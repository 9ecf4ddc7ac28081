// Where bytes are allocated, and how the rate changed between releases.

import { Meter, Name } from "../../components/marks";
import { Loaded, Panel } from "../../components/Panel";
import { type Column, Table } from "../../components/Table";
import { gain, percent, rate } from "../../format";
import type { AllocationRow, MemoryReleaseRow } from "../../generated";
import { useRows } from "../../load";
import { WhyEmpty } from "../../presence";
import { href } from "../../route";
import { useScope } from "../../scope";
import { setting } from "../../selector";
import { call } from "../../sql";

export function Allocations({ service }: { service: string | undefined }) {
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
        empty={
          <WhyEmpty evidence="allocations">
            No allocation profile. Record JFR with <code>settings=profile</code>, or run <code>asprof -e alloc</code>.
          </WhyEmpty>
        }
        hideNotes
      >
        {(rows) => <Table rows={rows} columns={columns} pageSize={8} />}
      </Loaded>
    </Panel>
  );
}

export function ByRelease() {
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
