// Leak or churn: the findings, and each process's pattern.

import { Badge, Name } from "../../components/marks";
import { Loaded, Panel } from "../../components/Panel";
import { ScopeBar } from "../../components/ScopeBar";
import { type Column, Table } from "../../components/Table";
import { FindingsPanel } from "../../findings/Findings";
import { pageOf } from "../../findings/links";
import { evidenceCall, PAUSE_KINDS, useFindings } from "../../findings/rows";
import { bytes, gain, rate, span, withoutNoService } from "../../format";
import type { MemoryRow } from "../../generated";
import { useRows } from "../../load";
import { WhyEmpty } from "../../presence";
import { changed, useParams } from "../../route";
import { useScope } from "../../scope";
import { call } from "../../sql";
import { Allocations, ByRelease } from "./Allocations";
import { Process } from "./Process";

/** A finding from floors has its evidence on this page. */
const linkOf: typeof pageOf = (finding, labels) =>
  evidenceCall(finding).name === "memory" ? undefined : pageOf(finding, labels);

export function Memory() {
  const { selector } = useScope();
  const wanted = useParams().process;
  const processes = useRows(call("memory", selector));
  const findings = useFindings(selector, { kinds: ["leak", "memory_limit", ...PAUSE_KINDS] });
  const picked = processes.data?.find((row) => row.process === wanted) ?? processes.data?.[0];
  const columns: Column<MemoryRow>[] = [
    {
      title: "Process",
      kind: "wide",
      cell: (row) => (
        <a href={changed({ process: row.process, limit: "", footprint: "" })}>{withoutNoService(row.process)}</a>
      ),
    },
    { title: "Pattern", cell: (row) => <Badge word={row.verdict} tone="plain" /> },
    { title: "Collector", cell: (row) => row.collector || "–" },
    { title: "Floor", kind: "number", cell: (row) => bytes(row.floor_bytes) },
    { title: "Slope", kind: "number", cell: (row) => gain(row.slope_bytes_per_s, rate) },
    { title: "Allocation", kind: "number", cell: (row) => rate(row.alloc_bytes_per_s) },
    { title: "Full in", kind: "number", cell: (row) => span(row.seconds_to_limit) },
    { title: "Growing class", kind: "wide", cell: (row) => <Name name={row.growing_class ?? "–"} isClass /> },
  ];
  return (
    <>
      <ScopeBar />
      <FindingsPanel from={findings} empty="That takes GC logs or runtime counters." linkOf={linkOf} />
      <Panel title="Processes" hint="What the floors of each show, whether or not it still runs." source={processes}>
        <Loaded
          from={processes}
          empty={
            <WhyEmpty evidence="memory">
              No GC logs or runtime counters here. Drop a log written with <code>-Xlog:gc*</code>, or the output of{" "}
              <code>dotnet-counters</code>.
            </WhyEmpty>
          }
        >
          {(rows) => <Table rows={rows} columns={columns} pageSize={8} isSelected={(row) => row === picked} />}
        </Loaded>
      </Panel>
      {picked && <Process process={picked} />}
      {processes.data && (
        <div class="split">
          <Allocations service={picked?.service} />
          <ByRelease />
        </div>
      )}
    </>
  );
}
