// A flame graph with its zoom, search and direction in the address. Zooming into a pruned part loads the rest.

import type { ComponentChildren } from "preact";
import { useMemo } from "preact/hooks";

import { Switch } from "../components/controls";
import { Empty, Loaded, Panel } from "../components/Panel";
import { amount, amountWithUnit, counted, number, percent, points, shortName, signed } from "../format";
import { type Loading, useRows } from "../load";
import { WhyEmpty } from "../presence";
import { changed, update, useParams } from "../route";
import { SearchBox, useSearch } from "../search";
import type { Statement } from "../sql";
import { Canvas } from "./Canvas";
import { changeOf, type Palette } from "./colours";
import { MatchedShare, useMatching } from "./matches";
import { buildTree, follow, type Frame, hiddenBelow, isFolded, pathTo, share, type Tree, type ViewRow } from "./tree";
import type { View, ViewOptions } from "./views";

const USUAL_NODES = 20_000;
const MOST_NODES = 200_000;

interface Props {
  sql: View;
  /** The samples whose matched share a search gives. */
  selector: string;
  palette: (tree: Tree) => Palette;
  /** A function to pick out, such as the one under the pointer in a table. */
  spotlight: string | undefined;
  hideNotes?: boolean;
  /** Goes at the end of the line above the graph. */
  aside?: ComponentChildren;
  children?: ComponentChildren;
}

function parsePath(text: string | undefined): string[] {
  try {
    const path: unknown = JSON.parse(text ?? "[]");
    return Array.isArray(path) ? path.map(String) : [];
  } catch {
    return [];
  }
}

function zoomParam(path: string[]): string {
  return path.length > 0 ? JSON.stringify(path) : "";
}

function useTree(sql: Statement<ViewRow> | undefined): Loading<{ tree: Tree | undefined }> {
  const answer = useRows(sql);
  return { ...answer, data: useMemo(() => answer.data && { tree: buildTree(answer.data) }, [answer.data]) };
}

function totalOf({ root, unit, baseUnit }: Tree): string {
  if (root.base && baseUnit)
    return `${amountWithUnit(root.base.total, baseUnit)} → ${amountWithUnit(root.total, unit)}`;
  return root.base
    ? `${amount(root.base.total, unit)} → ${amount(root.total, unit)}`
    : amountWithUnit(root.total, unit);
}

function Details({ frame, tree }: { frame: Frame; tree: Tree }) {
  const { root, unit } = tree;
  const line = (label: string, part: "self" | "total") => {
    const now = percent(share(frame[part], root.total));
    if (!frame.base) return `${label} ${now} · ${amountWithUnit(frame[part], unit)}`;
    const before = percent(share(frame.base[part], root.base?.total ?? 0));
    const inShares = points(changeOf(frame, tree, { part, inShares: true }));
    if (tree.baseUnit) return `${label} ${before} → ${now} (${inShares})`;
    const absolute = signed(changeOf(frame, tree, { part, inShares: false }), (size) => amountWithUnit(size, unit));
    return `${label} ${before} → ${now} (${inShares}, ${absolute})`;
  };
  return (
    <>
      <strong class="code">{frame.name}</strong> <div>{line("Total", "total")}</div> <div>{line("Self", "self")}</div>
      {isFolded(frame.name) && <div class="hint">Several frames of frameworks, folded.</div>}
      {frame.isNoise && <div class="hint">This change is within the noise.</div>}
    </>
  );
}

function Trail({ focus }: { focus: Frame }) {
  const { root, inverted } = useParams();
  const path = pathTo(focus);
  if (path.length === 0 && !root) return <span class="trail hint">Click a frame to zoom in.</span>;
  const first = Math.max(path.length - 3, 0);
  return (
    <nav class="trail" aria-label="Zoom">
      <a href={changed({ zoom: "", root: "", ...(root && { inverted: "" }) })}>All stacks</a>
      {root && (
        <a href={changed({ zoom: "" })}>
          {inverted ? "Callers" : "Callees"} of {shortName(root)}
        </a>
      )}
      {first > 0 && <span>…</span>}
      {path.slice(first).map((name, position) => (
        <a href={changed({ zoom: zoomParam(path.slice(0, first + position + 1)) })}>{shortName(name)}</a>
      ))}
    </nav>
  );
}

function Pruning({ focus, nodes, isLoading }: { focus: Frame; nodes: number; isLoading: boolean }) {
  const hidden = useMemo(() => hiddenBelow(focus), [focus]);
  if (hidden === 0) return null;
  return (
    <p class="pruning" role="status">
      The picture leaves out the {counted(hidden, "narrowest frame")}.{" "}
      {isLoading ? "Loading them…" : "Zoom in to load them. The table is exact."}{" "}
      {nodes < MOST_NODES && <a href={changed({ nodes: String(MOST_NODES) })}>Draw up to {number(MOST_NODES)}</a>}
    </p>
  );
}

export function FlamePanel({ sql, selector, palette, spotlight, hideNotes, aside, children }: Props) {
  const { zoom, inverted, root, fn, unfolded, nodes: asked } = useParams();
  const search = useSearch();
  const { pattern } = search;
  const nodes = Math.min(Math.max(Math.round(Number(asked)) || USUAL_NODES, 1), MOST_NODES);
  const options: ViewOptions = {
    nodes,
    ...(inverted && { inverted: true }),
    ...(root && { function: root }),
    ...(!unfolded && { fold: true, ...(pattern && { unfold: pattern }) }),
  };
  const path = useMemo(() => parsePath(zoom), [zoom]);

  const whole = useTree(sql(options));
  const wholeTree = whole.data?.tree;
  const lacksDetail = useMemo(
    () => !!wholeTree && path.length > 0 && hiddenBelow(follow(wholeTree, path)) > 0,
    [wholeTree, path],
  );
  const part = useTree(lacksDetail && !whole.isLoading ? sql({ ...options, path }) : undefined);
  const partTree = part.data?.tree;
  // While a deeper part loads, the one before it may still show more of the path than the whole tree does.
  const isPartBetter = wholeTree && partTree && follow(partTree, path).depth > follow(wholeTree, path).depth;
  const tree = partTree && (!part.isLoading || isPartBetter) ? partTree : wholeTree;

  const isMatch = useMatching(sql(lacksDetail ? { ...options, path } : options), pattern);
  const colours = useMemo(() => tree && palette(tree), [tree, palette]);
  const highlight = useMemo(
    () => (spotlight === undefined ? isMatch : (name: string) => name === spotlight),
    [spotlight, isMatch],
  );
  const onZoom = (frame: Frame | undefined) =>
    update({
      zoom: zoomParam(frame ? pathTo(frame) : []),
      fn: frame?.parent && !isFolded(frame.name) ? frame.name : "",
    });

  const actions = (
    <>
      {wholeTree && pattern && isMatch && !whole.isLoading && (
        <MatchedShare tree={wholeTree} pattern={pattern} isMatch={isMatch} selector={selector} />
      )}
      <SearchBox search={search} />
      <Switch
        label="Direction"
        value={inverted ? "1" : ""}
        options={[
          ["", "Top down"],
          ["1", "Inverted"],
        ]}
        onChange={(value) => update({ inverted: value, zoom: "" })}
      />
    </>
  );
  const source = { ...whole, isLoading: whole.isLoading || part.isLoading };
  const focus = tree && follow(tree, path);
  return (
    <Panel title="Flame graph" hint={whole.error ? "" : tree && totalOf(tree)} actions={actions} source={source}>
      {children}
      <Loaded from={{ ...whole, error: whole.error ?? part.error }} hideNotes={!!hideNotes}>
        {() =>
          tree && focus && colours ? (
            <>
              <div class="above">
                <Trail focus={focus} />
                {aside}
                <label title="Four or more library frames in a row, on the way to your code, are drawn as one">
                  <input
                    type="checkbox"
                    checked={!unfolded}
                    onChange={() => update({ unfolded: unfolded ? "" : "1", zoom: "" })}
                  />
                  Fold frameworks
                </label>
              </div>
              <Canvas
                focus={focus}
                palette={colours}
                highlight={highlight}
                selected={fn}
                describe={(frame) => <Details frame={frame} tree={tree} />}
                onZoom={onZoom}
              />

              <Pruning focus={focus} nodes={nodes} isLoading={part.isLoading} />
            </>
          ) : (
            <Empty>
              <WhyEmpty evidence="stacks">
                No stacks here. If idle threads are set aside, keep them to see theirs.
              </WhyEmpty>{" "}
              {root && <a href={changed({ root: "", zoom: "" })}>Show all stacks</a>}
            </Empty>
          )
        }
      </Loaded>
    </Panel>
  );
}
