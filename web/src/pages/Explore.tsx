// One slice of the samples: over time, as a flame graph, and as a table of plateaus.

import { useCallback, useMemo, useRef, useState } from "preact/hooks";

import { useCell } from "../cell";
import { distinct, largest } from "../collections";
import { stacked } from "../components/buckets";
import { ChangeList, changeMarks, useChanges } from "../components/changes";
import { Chart } from "../components/Chart";
import { Select } from "../components/controls";
import { Meter, Name } from "../components/marks";
import { Loaded, Panel } from "../components/Panel";
import { FunctionLink, ranking, RankingEnd } from "../components/ranking";
import { releaseMarks, useReleases } from "../components/releases";
import { ScopeBar, TypePicker } from "../components/ScopeBar";
import { useLabels } from "../components/SelectorInput";
import { type Column, Table } from "../components/Table";
import { byPackage } from "../flame/colours";
import { FlamePanel } from "../flame/FlamePanel";
import { viewOf } from "../flame/views";
import { amount, iso, percent, span } from "../format";
import type { TopRow } from "../generated";
import { IdleSwitch, useSamples } from "../idle";
import { useRows } from "../load";
import { changed, update, useParams } from "../route";
import { useRange, useScope } from "../scope";
import { useSearch } from "../search";
import { and, matcher, without } from "../selector";
import { call } from "../sql";
import { isDark } from "../theme";
import { FunctionPanel } from "./FunctionPanel";
import { SourcePanel } from "./SourcePanel";

const OF_FRAMES = [
  ["function", "By function"],
  ["app", "By app frame"],
  ["package", "By package"],
  ["library", "By library"],
  ["line", "By line"],
] as const;

function useKeys(): (readonly [string, string])[] {
  const keys = distinct((useLabels(useScope().selector).data ?? []).map((label) => label.key));
  // The table gives these words a meaning of its own.
  const plain = (key: string) => (OF_FRAMES.some(([word]) => word === key) ? `label.${key}` : key);
  return keys.filter((key) => key !== "type" && key !== "unit").map((key) => [plain(key), `By ${key}`]);
}

function narrowed(labels: string, key: string, value: string): string {
  return and(without(labels, key), matcher(key, value));
}

interface Slice {
  selector: string;
  keys: ReturnType<typeof useKeys>;
}

function Timeline({ selector, keys }: Slice) {
  const { labels } = useScope();
  const { split = "", to } = useParams();
  const buckets = useRows(call("timeline", selector, split || null));
  const releases = useReleases(useScope().selector).data;
  const changes = useChanges(selector);
  const plot = useMemo(() => {
    const narrow = (value: string) => update({ q: narrowed(labels, split, value) });
    return { ...stacked(buckets.data ?? [], narrow), marks: [...releaseMarks(releases), ...changeMarks(changes)] };
  }, [buckets.data, releases, changes]);
  const [first] = buckets.data ?? [];
  const [range, start = 0, end = 0] = [useRange(), plot.times[0], plot.times.at(-1)];
  const isSparse = first && range && 3 * (end + plot.width - start) < range[1] - range[0];
  const actions = (
    <>
      {isSparse && (
        <a class="button" href={changed({ from: iso(start), to: iso(end + plot.width) })}>
          Fit to the data
        </a>
      )}
      {to && (
        <a class="button" href={changed({ from: "", to: "" })}>
          Reset range
        </a>
      )}
      <Select
        label="Break down"
        value={split}
        options={[["", "No breakdown"], ...keys]}
        onChange={(key) => update({ split: key })}
      />
    </>
  );
  const hint = first && `${span(plot.width)} a bar, in UTC. Drag to narrow.`;
  return (
    <Panel title="Timeline" hint={hint} actions={actions} source={buckets}>
      <Loaded from={buckets} empty="No samples." hideNotes>
        {() => (
          <Chart
            plot={plot}
            label="Samples over time"
            height={116}
            onSelect={(from, end) => update({ from, to: end })}
          />
        )}
      </Loaded>
      <ChangeList changes={changes} />
    </Panel>
  );
}

function Plateaus({ selector, keys, onHover }: Slice & { onHover: (name?: string) => void }) {
  const { labels } = useScope();
  const { by = "function", sort = "self", fn } = useParams();
  const { pattern } = useSearch();
  const isOfFrames = OF_FRAMES.some(([word]) => word === by);
  const isOfFunctions = by === "function" || by === "app";
  const plateaus = useRows(
    ranking(call("top", selector, by), isOfFrames ? pattern : undefined, (c) =>
      [
        `${c.self_share} IS NULL`,
        ...(sort === "total" ? [c.total, c.self] : [c.self, c.total]).map((it) => `${it} DESC`),
      ].join(", "),
    ),
  );

  // A row with no share is in another unit.
  const comparable = (row: TopRow, part: "self" | "total") => (row.self_share === null ? 0 : row[part]);
  const mostOf = (part: "self" | "total") => largest(plateaus.data ?? [], (row) => comparable(row, part));
  const most = { self: mostOf("self"), total: mostOf("total") };
  const figure = (part: "self" | "total", title: string): Column<TopRow> => ({
    title,
    kind: "number",
    sortKey: part,
    cell: (row) => (
      <Meter share={comparable(row, part) / (most[part] || 1)}>
        <span class="hint">{amount(row[part], row.unit)}</span> {percent(row[`${part}_share`])}
      </Meter>
    ),
  });
  const name = ({ name }: TopRow) => {
    if (isOfFrames) return isOfFunctions ? <FunctionLink name={name} /> : <Name name={name} />;
    return <a href={changed({ q: narrowed(labels, by, name) })}>{name || "(none)"}</a>;
  };
  const columns: Column<TopRow>[] = [
    { title: isOfFunctions || by === "line" ? "Function" : by, kind: "wide", cell: name },
    figure("self", "Self"),
    ...(isOfFrames ? [figure("total", "Total")] : []),
  ];
  const actions = (
    <Select label="Group by" value={by} options={[...OF_FRAMES, ...keys]} onChange={(key) => update({ by: key })} />
  );
  return (
    <Panel title="Plateaus" actions={actions} source={plateaus}>
      <Loaded from={plateaus} empty={pattern ? "No function matches the search." : "Nothing to rank."} hideNotes>
        {(rows) => (
          <>
            <Table
              rows={rows}
              columns={columns}
              sort={{ key: sort, onChange: (key) => update({ sort: key }) }}
              isSelected={(row) => isOfFunctions && row.name === fn}
              onHover={(row) => onHover(isOfFunctions ? row?.name : undefined)}
            />
            <RankingEnd rows={rows} />
          </>
        )}
      </Loaded>
    </Panel>
  );
}

function Panels({ selector }: { selector: string }) {
  const { fn } = useParams();
  const [spotlight, setSpotlight] = useState<string>();
  const details = useRef<HTMLDivElement>(null);
  const [keys, dark] = [useKeys(), useCell(isDark)];
  return (
    <>
      <Timeline selector={selector} keys={keys} />
      <div class="split">
        <div class="stack">
          <FlamePanel
            sql={viewOf(selector)}
            selector={selector}
            palette={useCallback(() => byPackage(dark), [dark])}
            spotlight={spotlight}
            aside={
              fn && (
                <button class="quiet" onClick={() => details.current?.scrollIntoView({ block: "nearest" })}>
                  Callers and callees ↓
                </button>
              )
            }
          />
          {fn && (
            <div ref={details} class="stack">
              <FunctionPanel selector={selector} name={fn} />
              <SourcePanel name={fn} head={selector} />
            </div>
          )}
        </div>
        <Plateaus selector={selector} keys={keys} onHover={setSpotlight} />
      </div>
    </>
  );
}

export function Explore() {
  const samples = useSamples(useScope().selector);
  const [selector] = samples.selectors ?? [];
  return (
    <>
      <ScopeBar>
        <TypePicker />
      </ScopeBar>
      <IdleSwitch samples={samples} />
      {selector !== undefined && <Panels selector={selector} />}
    </>
  );
}
