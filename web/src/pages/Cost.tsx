// How many cores each service, library or function keeps busy, and what they cost.

import { largest, sum } from "../collections";
import { Field, Switch } from "../components/controls";
import { Badge, Figures, Meter, Name, Prose } from "../components/marks";
import { Loaded, Panel } from "../components/Panel";
import { ScopeBar } from "../components/ScopeBar";
import { type Column, Table } from "../components/Table";
import { cores, number, percent } from "../format";
import type { CostRow } from "../generated";
import { useRows } from "../load";
import { WhyEmpty } from "../presence";
import { changed, href, update, useParams } from "../route";
import { useScope } from "../scope";
import { and, matcher, setting } from "../selector";
import { call, typed } from "../sql";

const MOST_ROWS = 500;
const GROUPINGS = [
  ["service", "Services"],
  ["library", "Libraries"],
  ["package", "Packages"],
  ["function", "Functions"],
] as const;
const SETTINGS = [
  ["price", "Price of a core", "0.04/hour"],
  ["period", "Period of a sample", "10ms"],
  ["duration", "Length of a profile", "60s"],
] as const;

const UNPRICED: Column<CostRow>[] = [
  { title: "Service", cell: (row) => row.service ?? row.name },
  { title: "Why", kind: "prose", cell: (row) => <Prose text={row.reason} /> },
];

export function Cost() {
  const { labels, selector } = useScope();
  const params = useParams();
  const { by = "service", price } = params;
  const options = and(...SETTINGS.map(([key]) => params[key] && matcher(key, params[key])));
  const costs = useRows(
    call("cost", selector, by, options || null)
      .add((c) => ({
        all_cores: typed<number | null>(`sum(${c.cores}) OVER ()`),
        all_cost: typed<number | null>(`sum(${c.monthly_cost}) OVER ()`),
      }))
      .orderBy((c) => `${c.cores} DESC NULLS FIRST, ${c.name}`)
      .limit(MOST_ROWS),
  );
  const all = costs.data ?? [];
  const [priced, unpriced] = [all.filter((row) => row.cores !== null), all.filter((row) => row.cores === null)];
  const most = largest(priced, (row) => row.cores ?? 0) || 1;
  const name = (row: CostRow) => {
    if (by === "service")
      return <a href={changed({ q: setting(labels, "service", row.name), by: "library" })}>{row.name}</a>;
    return (
      <a class="plain" href={href("explore", by === "function" ? { fn: row.name } : { by })}>
        <Name name={row.name} />
      </a>
    );
  };
  const when = (holds: unknown, column: Column<CostRow>) => (holds ? [column] : []);
  const columns: Column<CostRow>[] = [
    { title: "Name", kind: "wide", cell: name },
    ...when(
      priced.some((row) => row.owner),
      { title: "Whose", cell: (row) => row.owner && <Badge word={row.owner} /> },
    ),
    {
      title: "Cores",
      kind: "number",
      cell: (row) => <Meter share={(row.cores ?? 0) / most}>{cores(row.cores)}</Meter>,
    },
    { title: "Share", kind: "number", cell: (row) => percent(row.share) },
    ...when(by !== "service", { title: "With callees", kind: "number", cell: (row) => cores(row.total_cores) }),
    ...when(price, { title: "A month", kind: "number", cell: (row) => number(row.monthly_cost) }),
    ...when(
      priced.some((row) => row.caveat),
      { title: "Caveat", kind: "prose", cell: (row) => row.caveat },
    ),
  ];
  const field = ([key, label, example]: (typeof SETTINGS)[number]) => (
    <Field
      label={label}
      placeholder={`${label}, as ${example}`}
      value={params[key] ?? ""}
      onChange={(text) => update({ [key]: text })}
    />
  );
  const [forAll, ...forUnstated] = SETTINGS;
  const hasUnstated = unpriced.length > 0 || forUnstated.some(([key]) => params[key]);
  const actions = (
    <>
      <Switch label="Group by" value={by} options={GROUPINGS} onChange={(value) => update({ by: value })} />
      {field(forAll)}
    </>
  );
  const [first] = priced;
  return (
    <>
      <ScopeBar />
      {first && (
        <Figures
          figures={[
            ["Cores", cores(first.all_cores)],
            ...(price ? [["A month", number(first.all_cost)] satisfies [string, string]] : []),
          ]}
        />
      )}
      <Panel title="Cost" hint="The mean number of cores kept busy." actions={actions} source={costs}>
        <Loaded
          from={{ ...costs, data: costs.data && priced }}
          empty={
            unpriced.length > 0 ? (
              "Nothing could be counted. The list below says why."
            ) : (
              <WhyEmpty evidence="stacks">No CPU profiles here.</WhyEmpty>
            )
          }
        >
          {() => <Table rows={priced} columns={columns} pageSize={20} />}
        </Loaded>
        {all.length === MOST_ROWS && (
          <p class="hint">These are the costliest, with {percent(sum(priced, (row) => row.share ?? 0))} of all.</p>
        )}
      </Panel>
      {hasUnstated && (
        <Panel
          title="Not counted"
          hint="If a profile states no period or length, give it here."
          actions={forUnstated.map(field)}
        >
          {unpriced.length > 0 && <Table rows={unpriced} columns={UNPRICED} pageSize={5} />}
        </Panel>
      )}
    </>
  );
}
