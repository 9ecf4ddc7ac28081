// One function: its share over time, who calls it and what it calls.

import { Meter, Name } from "../components/marks";
import { Loaded, Panel } from "../components/Panel";
import { FunctionLink } from "../components/ranking";
import { ShareOverTime } from "../components/ShareOverTime";
import { Table } from "../components/Table";
import { percent } from "../format";
import type { NeighbourRow } from "../generated";
import { type Loading, useRows } from "../load";
import { changed } from "../route";
import { useScope } from "../scope";
import { and, matcher } from "../selector";
import { call } from "../sql";

function Neighbours({ title, from, empty }: { title: string; from: Loading<NeighbourRow[]>; empty: string }) {
  const name = (row: NeighbourRow) =>
    row.relation === "self" ? <em>Its own code</em> : <FunctionLink name={row.name} />;
  return (
    <div role="group" aria-label={title}>
      <Loaded from={from} empty={empty} hideNotes>
        {(rows) => (
          <Table
            rows={rows}
            pageSize={6}
            columns={[
              { title, kind: "wide", cell: name },
              {
                title: "Of its total",
                kind: "number",
                cell: (row) => <Meter share={row.share}>{percent(row.share)}</Meter>,
              },
            ]}
          />
        )}
      </Loaded>
    </div>
  );
}

export function FunctionPanel({ selector, name }: { selector: string; name: string }) {
  const { labels } = useScope();
  const neighbours = useRows(call("neighbours", selector, name));
  const side = (isCaller: boolean) => ({
    ...neighbours,
    data: neighbours.data?.filter((row) => (row.relation === "caller") === isCaller),
  });
  const actions = (
    <a class="button quiet" href={changed({ fn: "" })}>
      Close
    </a>
  );
  return (
    <Panel title="Function" hint={<Name name={name} />} actions={actions} source={neighbours}>
      <div class="halves">
        <Neighbours title="Callers" from={side(true)} empty="Nothing calls it here." />
        <Neighbours title="Callees" from={side(false)} empty="It is not in these samples." />
      </div>
      <div class="bar">
        <a class="button" href={changed({ root: name, inverted: "1", zoom: "" })}>
          Graph its callers
        </a>
        <a class="button" href={changed({ root: name, inverted: "", zoom: "" })}>
          Graph its callees
        </a>
        <a class="button" href={changed({ q: and(labels, matcher("stack", name)), zoom: "" })}>
          Keep only its stacks
        </a>
        <a class="button" href={changed({ q: and(labels, matcher("stack", name, "!=")), zoom: "", root: "", fn: "" })}>
          Hide its stacks
        </a>
      </div>
      <ShareOverTime selector={selector} name={name} />
    </Panel>
  );
}
