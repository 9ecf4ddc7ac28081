// Every tenant that the token may read, with what needs attention in each.

import { Prose } from "../components/marks";
import { Loaded, Panel } from "../components/Panel";
import { Pending } from "../components/Pending";
import { RangePicker } from "../components/ScopeBar";
import { type Column, Table } from "../components/Table";
import { KindBadge, tally } from "../findings/Findings";
import { useFindings } from "../findings/rows";
import { ago, counted } from "../format";
import { OtherTenant, useRows, useTenants } from "../load";
import { href } from "../route";
import { useScope } from "../scope";
import { count, table, typed } from "../sql";

function Activity() {
  const sent = table("profiles").select((c) => ({
    services: count(`DISTINCT ${c.service}`),
    newest: typed<string | null>(`max(${c.time})`),
  }));
  const activity = useRows(sent, useScope().times);
  const [row] = activity.data ?? [];
  if (!row?.newest) return <Pending from={[activity]} none="No data in this time range" />;
  return (
    <>
      {counted(row.services, "service")}, seen {ago(row.newest)}
    </>
  );
}

function Worst() {
  const findings = useFindings(useScope().times);
  const all = findings.data ?? [];
  const [worst] = all.filter((finding) => finding.ongoing);
  if (!worst) return <Pending from={[findings]} none={all.length > 0 ? tally(all) || "None" : "Nothing to judge"} />;
  return (
    <>
      <KindBadge finding={worst} /> <b>{worst.service}</b>: <Prose text={worst.text} />
      <div class="hint">{tally(all)}</div>
    </>
  );
}

export function Tenants() {
  const { from, to } = useScope();
  const of = (Cell: typeof Worst) => (tenant: string) => (
    <OtherTenant.Provider value={tenant}>
      <Cell />
    </OtherTenant.Provider>
  );
  const columns: Column<string>[] = [
    {
      title: "Tenant",
      cell: (tenant) => (
        <a class="service" href={href("fleet", { tenant, q: "", files: "", from, to })}>
          {tenant}
        </a>
      ),
    },
    { title: "Data", cell: of(Activity) },
    { title: "Worst open finding", kind: "prose", cell: of(Worst) },
  ];
  return (
    <>
      <div class="bar">
        <RangePicker />
      </div>
      <Panel title="Tenants" hint="Those that this token may read.">
        <Loaded from={useTenants()}>{(tenants) => <Table rows={tenants} columns={columns} pageSize={50} />}</Loaded>
      </Panel>
    </>
  );
}
