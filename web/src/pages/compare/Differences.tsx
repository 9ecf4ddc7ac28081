// The differential flame graph, with the table of changes beside it.

import { useCallback } from "preact/hooks";

import { useCell } from "../../cell";
import { Switch } from "../../components/controls";
import { byChange, changeColour } from "../../flame/colours";
import { FlamePanel } from "../../flame/FlamePanel";
import type { Tree } from "../../flame/tree";
import { viewOfDifference } from "../../flame/views";
import { href, update, useParams } from "../../route";
import { isDark } from "../../theme";
import { Changes } from "./Changes";
import { type Sides, useView } from "./view";

interface Props extends Sides {
  /** Set if the base's amounts cannot be turned into the head's unit. */
  baseUnit: string | undefined;
  /** Whether changes can be tested against the noise. */
  isJudged: boolean;
  spotlight: string | undefined;
}

function Colouring({ canTest, baseUnit }: { canTest: boolean; baseUnit: string | undefined }) {
  const { part, inShares, greyNoise } = useView(baseUnit);
  const dark = useCell(isDark);
  return (
    <div class="bar">
      {baseUnit === undefined && (
        <Switch
          label="Measure"
          value={inShares ? "" : "absolute"}
          options={[
            ["", "Shares"],
            ["absolute", "Absolutes"],
          ]}
          onChange={(measure) => update({ measure })}
        />
      )}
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

export function Differences({ base, head, baseUnit, isJudged, spotlight, onHover }: Props) {
  const { fn, idle } = useParams();
  const { part, inShares, greyNoise } = useView(baseUnit);
  const dark = useCell(isDark);
  const palette = useCallback(
    (tree: Tree) => byChange(tree, { part, inShares }, greyNoise, dark),
    [part, inShares, greyNoise, dark],
  );
  return (
    <div class="split">
      <FlamePanel
        sql={viewOfDifference(base, head, { isJudged, baseUnit })}
        selector={head}
        palette={palette}
        spotlight={spotlight}
        hideNotes
      >
        <Colouring canTest={isJudged} baseUnit={baseUnit} />
      </FlamePanel>
      <div class="stack">
        <Changes base={base} head={head} baseUnit={baseUnit} onHover={onHover} />
        {fn && (
          <a class="button" href={href("explore", { fn, idle })}>
            See the selected function over time, with its callers
          </a>
        )}
      </div>
    </div>
  );
}
