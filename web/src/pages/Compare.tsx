// Two slices side by side: what changed beyond the noise, the differential flame graph, and every function's change.

import { useCallback, useMemo, useState } from "preact/hooks";

import { useCell } from "../cell";
import { distinct, grouped, largest } from "../collections";
import type { Bucket } from "../components/buckets";
import { Badge, Callout, Switch } from "../components/controls";
import { Empty, Loaded, Panel } from "../components/Panel";
import { FunctionLink, type Ranked, RankingEnd, rankingSql } from "../components/ranking";
import { comparisonOf, type Release, releaseMarks, useReleases } from "../components/releases";
import { ScopeBar, TypePicker } from "../components/ScopeBar";
import { useLabels, valuesOf } from "../components/SelectorInput";
import { type Column, Table } from "../components/Table";
import { byChange, changeColour } from "../flame/colours";
import { FlamePanel, type ViewOptions } from "../flame/FlamePanel";
import type { Tree } from "../flame/tree";
import { ago, amount, counted, percent, points, shortName, signed } from "../format";
import { useRows } from "../load";
import { href, update, useParams } from "../route";
import { useScope } from "../scope";
import { and, call, matcher } from "../selector";
import { isDark } from "../theme";
import { Side } from "./Side";

export interface Finding {
  name: string;
  verdict: string;
  base_share: number;
  head_share: number;
  change: number;
  change_low: number;
  change_high: number;
  q_value: number;
  explanation: string;
  related: string | null;
}

interface Summary {
  verdict: "regression" | "clear" | "too_little_data";
  regressions: number;
  notes: string[];
}

type Change = Ranked & Record<`${"base" | "head"}_${Part}${"" | "_share"}` | `${Part}_change`, number>;
type Part = "self" | "total";

interface Sides {
  base: string;
  head: string;
  onHover: (name?: string) => void;
}

function useView(): { part: Part; inShares: boolean; greyNoise: boolean } {
  const { part, measure, noise } = useParams();
  const inShares = measure !== "absolute";
  return { part: part === "self" ? "self" : "total", inShares, greyNoise: !noise };
}

function Interval({ finding: { change, change_low, change_high }, reach }: { finding: Finding; reach: number }) {
  const x = (value: number) => 60 + (55 * value) / (reach || 1);
  return (
    <svg class={`interval ${change > 0 ? "worse" : "better"}`} width={120} height={14} aria-hidden>
      <path class="zero" d="M0 7H120M60 0V14" />
      <path d={`M${x(change_low)} 2v10m0-5H${x(change_high)}m0-5v10`} />
      <circle cx={x(change)} cy={7} r={2.5} />
    </svg>
  );
}

function Verdict({ summary: { verdict, regressions, notes } }: { summary: Summary }) {
  const [tone, title] = (
    {
      regression: ["warn", counted(regressions, "regression")],
      clear: ["good", "No regression"],
      too_little_data: ["plain", "Too little data to judge"],
    } as const
  )[verdict];
  return (
    <Callout tone={tone} title={title}>
      {notes.join(" ")}
    </Callout>
  );
}

function Findings({ base, head, onHover }: Sides) {
  const { fn } = useParams();
  const summary = useRows<Summary>(`SELECT * FROM ${call("regression_summary", base, head)}`);
  const findings = useRows<Finding>(`SELECT * FROM ${call("regressions", base, head)}`);
  const rows = findings.data ?? [];
  const reach = largest(rows, (row) => Math.max(-row.change_low, row.change_high));
  const columns: Column<Finding>[] = [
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
    {
      title: "Why",
      kind: "prose",
      cell: ({ explanation, related }) =>
        related ? explanation.replace(related, () => shortName(related)) : explanation,
    },
  ];
  return (
    <Panel title="Findings" hint="Changes beyond the noise. Cost is as a share of the base's total." source={findings}>
      <Loaded from={{ ...summary, error: summary.error ?? findings.error }} hideNotes>
        {([only]) => only && <Verdict summary={only} />}
      </Loaded>
      {rows.length > 0 && (
        <Table
          rows={rows}
          columns={columns}
          pageSize={5}
          isSelected={(row) => row.name === fn}
          onHover={(row) => onHover(row?.name)}
        />
      )}
    </Panel>
  );
}

function Changes({ base, head, onHover }: Sides) {
  const { search, fn } = useParams();
  const { part, inShares } = useView();
  const shares = ["base", "head"].map(
    (side) => `coalesce(${side}_${part} / nullif(sum(${side}_self) OVER (), 0), 0) AS ${side}_${part}_share`,
  );
  const source = `(SELECT *, ${shares.join(",\n  ")}\n  FROM ${call("diff", base, head)})`;
  const order = `abs(${inShares ? `${part}_change` : `head_${part} - base_${part}`}) DESC, abs(self_change) DESC`;
  const changes = useRows<Change>(rankingSql(source, search, order));

  const side = (title: string, name: "base" | "head"): Column<Change> => ({
    title,
    kind: "number",
    cell: (row) => (inShares ? percent(row[`${name}_${part}_share`]) : amount(row[`${name}_${part}`], row.unit)),
  });
  const difference = (row: Change) => {
    const change = inShares ? row[`${part}_change`] : row[`head_${part}`] - row[`base_${part}`];
    const text = inShares ? points(change) : signed(change, (size) => amount(size, row.unit));
    return <b class={change > 0 ? "worse" : change < 0 ? "better" : ""}>{text}</b>;
  };
  const columns: Column<Change>[] = [
    { title: "Function", kind: "wide", cell: (row) => <FunctionLink name={row.name} /> },
    side("Base", "base"),
    side("Head", "head"),
    { title: "Change", kind: "number", cell: difference },
  ];
  const hint = `In ${part} ${inShares ? "share" : (changes.data?.[0]?.unit ?? "")}, noise included.`;
  return (
    <Panel title="Changes" hint={hint} source={changes}>
      <Loaded from={changes} empty={search ? "No function matches the search." : "Neither side has samples."}>
        {(rows) => (
          <>
            <Table
              rows={rows}
              columns={columns}
              pageSize={10}
              isSelected={(row) => row.name === fn}
              onHover={(row) => onHover(row?.name)}
            />
            <RankingEnd rows={rows} />
          </>
        )}
      </Loaded>
    </Panel>
  );
}

function Colouring({ canTest }: { canTest: boolean }) {
  const { part, inShares, greyNoise } = useView();
  const dark = useCell(isDark);
  return (
    <div class="bar">
      <Switch
        label="Measure"
        value={inShares ? "" : "absolute"}
        options={[
          ["", "Shares"],
          ["absolute", "Absolutes"],
        ]}
        onChange={(measure) => update({ measure })}
      />
      <Switch
        label="Colour by"
        value={part}
        options={[
          ["total", "Total"],
          ["self", "Self"],
        ]}
        onChange={(value) => update({ part: value })}
      />
      {canTest && (
        <label>
          <input type="checkbox" checked={greyNoise} onChange={() => update({ noise: greyNoise ? "1" : "" })} /> Grey
          out noise
        </label>
      )}
      <span class="scale hint">
        less
        {[-1, -0.45, -0.1, 0, 0.1, 0.45, 1].map((strength) => (
          <i style={{ background: changeColour(strength, dark) }} />
        ))}
        more in the head
      </span>
    </div>
  );
}

/** The test of noise is of the whole tree from its root, so it fits no other view. */
function flameSql(base: string, head: string, options: ViewOptions): string {
  const view = call("diff_flame_view", base, head, JSON.stringify(options));
  if (options.inverted || options.function) return `SELECT * FROM ${view}\nORDER BY node`;
  return `SELECT drawn.*, tested.within_noise FROM ${view} drawn
LEFT JOIN ${call("regression_flame", base, head)} tested ON tested.node = drawn.node
ORDER BY drawn.node`;
}

function Comparison({ base, head }: { base: string; head: string }) {
  const [spotlight, setSpotlight] = useState<string>();
  const { inverted, root, fn } = useParams();
  const { part, inShares, greyNoise } = useView();
  const dark = useCell(isDark);
  const palette = useCallback(
    (tree: Tree) => byChange(tree, { part, inShares }, greyNoise, dark),
    [part, inShares, greyNoise, dark],
  );
  return (
    <>
      <Findings base={base} head={head} onHover={setSpotlight} />
      <div class="split">
        <FlamePanel
          sql={(options) => flameSql(base, head, options)}
          selector={head}
          palette={palette}
          spotlight={spotlight}
          hideNotes
        >
          <Colouring canTest={!inverted && !root} />
        </FlamePanel>
        <div class="stack">
          <Changes base={base} head={head} onHover={setSpotlight} />
          {fn && (
            <a class="button" href={href("explore", { fn })}>
              See the selected function over time, with its callers
            </a>
          )}
        </div>
      </div>
    </>
  );
}

function Suggestions({ releases }: { releases: Release[] }) {
  const link = (row: Release) => (
    <a href={comparisonOf(row)}>
      {row.previous} → {row.release}
    </a>
  );
  const columns: Column<Release>[] = [
    { title: "Service", cell: (row) => row.service },
    { title: "Releases", kind: "wide", cell: link },
    { title: "Hosts", kind: "number", cell: (row) => row.hosts },
    { title: "First seen", kind: "number", cell: (row) => ago(row.first_seen) },
  ];
  return (
    <Panel title="Pick two sides" hint="Choose a release, type a selector or drag over each timeline above.">
      {releases.length > 0 ? (
        <Table rows={releases.toReversed()} columns={columns} />
      ) : (
        <Empty>No service here has two releases yet.</Empty>
      )}
    </Panel>
  );
}

export function Compare() {
  const { selector } = useScope();
  const params = useParams();
  const releases = useReleases(selector);
  const files = valuesOf(useLabels(params.files && selector).data, "file");
  const whole = useRows<Bucket>(`SELECT * FROM ${call("timeline", selector)}`);
  const marks = useMemo(() => releaseMarks(releases.data), [releases.data]);

  const all = releases.data ?? [];
  const choices =
    files.length > 1
      ? { key: "file", values: files }
      : { key: "release", values: distinct(all.map((row) => row.release)) };
  // With nothing chosen, one service's last two releases or two dropped files are what anyone would pick.
  const isObvious =
    !params.base && !params.head && choices.values.length > 1 && grouped(all, (row) => row.service).size <= 1;
  const [base = "", head = ""] = isObvious
    ? choices.values.slice(-2).map((value) => matcher(choices.key, value))
    : [params.base, params.head];
  const shared = { choices, whole, marks };
  return (
    <>
      <ScopeBar>
        <TypePicker />
        <button disabled={!base && !head} onClick={() => update({ base: head, head: base })}>
          Swap sides
        </button>
      </ScopeBar>
      <div class="halves">
        <Side title="Base" value={base} onChange={(value) => update({ base: value, head })} {...shared} />
        <Side title="Head" value={head} onChange={(value) => update({ base, head: value })} {...shared} />
      </div>
      {base && head ? (
        <Comparison base={and(selector, base)} head={and(selector, head)} />
      ) : (
        <Loaded from={{ ...releases, data: releases.data && { all } }} hideNotes>
          {() => <Suggestions releases={all.filter((row) => row.previous !== null)} />}
        </Loaded>
      )}
    </>
  );
}
