// What changed beyond the noise: each service's findings, and one service's changes with their intervals.

import { distinct, largest } from "../../collections";
import { Badge } from "../../components/marks";
import { Loaded, Panel } from "../../components/Panel";
import { FunctionLink } from "../../components/ranking";
import { type Column, Table } from "../../components/Table";
import { FindingsPanel } from "../../findings/Findings";
import { narrowedTo, type Shown, useFindings } from "../../findings/rows";
import { percent, shortName, signed } from "../../format";
import type { RegressionRow } from "../../generated";
import { useRows } from "../../load";
import { changed, useParams } from "../../route";
import { useScope } from "../../scope";
import { and, matcher, valueOf } from "../../selector";
import { call } from "../../sql";
import { SourcePanel } from "../SourcePanel";
import type { Sides } from "./view";

function Interval({ finding: { change, change_low, change_high }, reach }: { finding: RegressionRow; reach: number }) {
  const x = (value: number) => 60 + (55 * value) / (reach || 1);
  return (
    <svg class={`interval ${change > 0 ? "worse" : "better"}`} width={120} height={14} aria-hidden>
      <path class="zero" d="M0 7H120M60 0V14" />
      <path d={`M${x(change_low)} 2v10m0-5H${x(change_high)}m0-5v10`} />
      <circle cx={x(change)} cy={7} r={2.5} />
    </svg>
  );
}

function Why({ finding: { explanation, related, beneath, callers } }: { finding: RegressionRow }) {
  const line = (place: string) => (part: RegressionRow["beneath"][number]) => (
    <li key={place + part.name}>
      {signed(part.change, percent)} {place} <FunctionLink name={part.name} />
    </li>
  );
  return (
    <>
      {related ? explanation.replace(related, () => shortName(related)) : explanation}
      {beneath.length + callers.length > 0 && (
        <ul class="parts">{[...beneath.map(line("in")), ...callers.map(line("under"))]}</ul>
      )}
    </>
  );
}

/** The figures of one service's changes. */
function Intervals({ base, head, onHover }: Sides) {
  const { fn } = useParams();
  const changes = useRows(call("regressions", base, head));
  const summary = useRows(call("regression_summary", base, head));
  const rows = changes.data ?? [];
  const verdict = summary.data?.[0]?.verdict;
  const reach = largest(rows, (row) => Math.max(-row.change_low, row.change_high));
  const columns: Column<RegressionRow>[] = [
    { title: "Verdict", cell: (row) => <Badge word={row.verdict} /> },
    { title: "Function", kind: "wide", cell: (row) => <FunctionLink name={row.name} /> },
    { title: "Share", kind: "number", cell: (row) => `${percent(row.base_share)} → ${percent(row.head_share)}` },
    { title: "Cost", kind: "number", cell: (row) => <b>{signed(row.change, percent)}</b> },
    {
      title: "Interval",
      cell: (row) => (
        <span title={`q = ${row.q_value.toPrecision(2)}`}>
          <Interval finding={row} reach={reach} /> {signed(row.change_low, percent)} to{" "}
          {signed(row.change_high, percent)}
        </span>
      ),
    },
    { title: "Why", kind: "prose", cell: (row) => <Why finding={row} /> },
  ];
  // The finding above says why, and the graph should be in view.
  if (verdict === "too_little_data" && changes.data?.length === 0 && !changes.isLoading)
    return <span hidden aria-busy={summary.isLoading} />;
  const hint = "Cost is as a share of the base's total.";
  return (
    <Panel title="Beyond the noise" hint={hint} source={changes}>
      <Loaded from={{ ...changes, data: changes.data && { rows }, notes: summary.data?.[0]?.notes }}>
        {() =>
          rows.length === 0 ? (
            verdict === "clear" && <p class="unchanged">No function changed by more than the noise.</p>
          ) : (
            <Table
              rows={rows}
              columns={columns}
              pageSize={5}
              isSelected={(row) => row.name === fn}
              onHover={(row) => onHover(row?.name)}
            />
          )
        }
      </Loaded>
    </Panel>
  );
}

/** `base` and `head` are the sides as they were picked, without the page's selector. Each service is judged apart. */
export function Verdicts({ base, head, onHover }: Sides) {
  const { labels, selector } = useScope();
  const { files, fn } = useParams();
  const findings = useFindings(selector, { kinds: ["regression", "outlier_host"], base, head });
  const services = distinct((findings.data ?? []).flatMap((finding) => finding.service || []));
  const [only] = services.length === 1 && !findings.isLoading ? services : [];
  // A side may name a service of its own, as when a canary has another name.
  const side = (picked: string) =>
    and(selector, picked, valueOf(picked, "service") ? "" : matcher("service", only ?? ""));
  const regression = findings.data?.find((finding) => finding.kind === "regression" && finding.status === "found");
  const traced = fn || (only === undefined ? undefined : regression?.name);
  const [sourceBase = "", sourceHead = ""] = [base, head].map((picked) =>
    only ? side(picked) : and(selector, picked),
  );
  const linkOf = (finding: Shown): [string, string] | undefined => {
    if (!finding.service || valueOf(base, "service") || valueOf(head, "service")) return undefined;
    if (files && services.length === 1) return undefined;
    const q = narrowedTo(finding, labels);
    return q === labels ? undefined : ["Show only this", changed({ q, base, head, fn: finding.name ?? "", zoom: "" })];
  };
  return (
    <>
      <FindingsPanel from={findings} empty="No service has samples on both sides." linkOf={linkOf}>
        {!valueOf(labels, "service") && !files && (
          <p class="hint">Each service is judged apart. The graph and its table add up all the services.</p>
        )}
      </FindingsPanel>
      {only !== undefined && <Intervals base={side(base)} head={side(head)} onHover={onHover} />}
      {traced && <SourcePanel name={traced} base={sourceBase} head={sourceHead} />}
    </>
  );
}
