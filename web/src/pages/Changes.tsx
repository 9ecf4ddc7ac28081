// The functions whose cost changed in each service's history, whether or not a release says when.

import { useCallback } from "preact/hooks";

import { useCell } from "../cell";
import { Badge, Name, Prose } from "../components/marks";
import { Empty, Loaded, Notes, Panel } from "../components/Panel";
import { ScopeBar } from "../components/ScopeBar";
import { ShareOverTime } from "../components/ShareOverTime";
import { type Column, Table } from "../components/Table";
import { startOfChange } from "../findings/links";
import { byChange } from "../flame/colours";
import { FlamePanel } from "../flame/FlamePanel";
import type { Tree } from "../flame/tree";
import { viewOfDifference } from "../flame/views";
import { dateTime, gain, number, percent, seconds, signed } from "../format";
import type { ChangeRow, ChangeSummaryRow } from "../generated";
import { useRows } from "../load";
import { WhyEmpty } from "../presence";
import { changed, href, useParams } from "../route";
import { useScope } from "../scope";
import { and, matcher, setting, without } from "../selector";
import { call } from "../sql";
import { isDark } from "../theme";

function keyOf({ service, name, time }: ChangeRow): string {
  return `${service} ${name} ${time}`;
}

const CHANGE_COLUMNS: Column<ChangeRow>[] = [
  {
    title: "Function",
    kind: "wide",
    cell: (row) => (
      <a class="plain" href={changed({ change: keyOf(row), zoom: "" })}>
        <Name name={row.name} />
      </a>
    ),
  },
  { title: "Service", cell: (row) => row.service },
  {
    title: "Kind",
    cell: (row) => (
      <Badge
        word={row.confirmed ? row.kind : `${row.kind}, unconfirmed`}
        tone={!row.confirmed ? "unsure" : row.change > 0 ? "warn" : "info"}
      />
    ),
  },
  { title: "Time (UTC)", cell: (row) => dateTime(row.time).slice(0, 16) },
  { title: "Release", cell: (row) => row.release ?? "–" },
  { title: "Of the total", kind: "number", cell: (row) => <b>{signed(row.change, percent)}</b> },
  {
    title: "Interval",
    kind: "number",
    cell: (row) => `${signed(row.change_low, percent)} to ${signed(row.change_high, percent)}`,
  },
  { title: "Cores", kind: "number", cell: (row) => gain(row.cores, number) },
];

function Picked({ change }: { change: ChangeRow }) {
  const { labels, to } = useScope();
  const { service, type, name, time, end_time, explanation } = change;
  const [q, from] = [
    setting(setting(without(labels, "release"), "service", service), "type", type),
    startOfChange(time),
  ];
  const isTransient = change.kind === "transient";
  const base = and(q, matcher("from", from), matcher("to", time));
  const end = (isTransient && end_time) || to;
  // A drift is shown from where it came to rest, if it has.
  const head = and(q, matcher("from", (!isTransient && end_time) || time), end && matcher("to", end));
  const dark = useCell(isDark);
  const palette = useCallback((tree: Tree) => byChange(tree, { part: "total", inShares: true }, false, dark), [dark]);
  const actions = (
    <a class="button" href={href("explore", { q, fn: name, from })}>
      Explore it
    </a>
  );
  return (
    <>
      <Panel title="Change" hint={<Name name={name} />} actions={actions}>
        <p>
          <Prose text={explanation} />
        </p>
        <ShareOverTime
          selector={and(q, matcher("from", from), to && matcher("to", to))}
          name={name}
          spansRange={false}
        />
      </Panel>
      <FlamePanel sql={viewOfDifference(base, head)} selector={head} palette={palette} spotlight={undefined} hideNotes>
        <p class="hint">
          Since the change, against up to three days before it. Orange shares grew, and blue ones shrank.
        </p>
      </FlamePanel>
    </>
  );
}

const SERVICE_COLUMNS: Column<ChangeSummaryRow>[] = [
  { title: "Service", cell: (row) => row.service },
  {
    title: "Result",
    cell: (row) => (
      <Badge word={row.status} tone={({ found: "warn", undecided: "unsure", clear: "good" } as const)[row.status]} />
    ),
  },
  { title: "Type", cell: (row) => row.type },
  { title: "History since", cell: (row) => (row.first_time ? dateTime(row.first_time).slice(0, 16) : "–") },
  { title: "Shows changes from", kind: "number", cell: (row) => percent(row.smallest_change) },
  { title: "Doubt", kind: "prose", cell: (row) => <Prose text={row.doubt} /> },
];

export function Changes() {
  const summaries = useRows(call("change_summary", useScope().selector));
  const changes = (summaries.data ?? [])
    .flatMap((row) => row.changes)
    .sort((a, b) => seconds(b.time) - seconds(a.time));
  const wanted = useParams().change;
  const picked = changes.find((row) => keyOf(row) === wanted) ?? changes[0];
  return (
    <>
      <ScopeBar />
      <Panel title="Changes" hint="Steps, drifts and transients, the newest first." source={summaries}>
        <Loaded from={summaries} empty={<WhyEmpty evidence="stacks">No profiles here.</WhyEmpty>} hideNotes>
          {() =>
            picked ? (
              <Table rows={changes} columns={CHANGE_COLUMNS} pageSize={10} isSelected={(row) => row === picked} />
            ) : (
              <Empty>
                None was found in this time range. The list below says what each service's history could show.
              </Empty>
            )
          }
        </Loaded>
      </Panel>
      {picked && <Picked change={picked} />}
      {!!summaries.data?.length && (
        <Panel title="Services searched">
          <Table rows={summaries.data} columns={SERVICE_COLUMNS} />
          <Notes notes={summaries.notes} />
        </Panel>
      )}
    </>
  );
}
