// Two sides that are picked: their verdicts and differences, or why there can be none.

import { useState } from "preact/hooks";

import { Callout } from "../../components/marks";
import { Failure, Panel } from "../../components/Panel";
import { IdleSwitch, useSamples } from "../../idle";
import { useRows } from "../../load";
import { changed } from "../../route";
import { ALL_TIME, useScope } from "../../scope";
import { and, valueOf, without } from "../../selector";
import { call } from "../../sql";
import { Differences } from "./Differences";
import { type Measures, type SideName, useMeasures } from "./measures";
import { Verdicts } from "./Verdicts";

/** Widens the side step by step, until it has samples. */
function WhyNone({ side, picked }: { side: SideName; picked: string }) {
  const { labels } = useScope();
  const type = valueOf(labels, "type");
  const wider = [and(labels, picked), and(without(labels, "type", "unit"), picked), picked];
  const tries = wider.map((selector) => useRows(call("timeline", selector).limit(1)));
  if (tries.some((each) => each.isLoading)) return <p aria-busy>Loading…</p>;
  const reasons = [
    <>
      has samples, but not in the page's time range. <a href={changed({ from: ALL_TIME, to: "" })}>Show all time</a>
    </>,
    <>
      has samples, but none of the {type ? `type ${type}` : "unit that is selected"}.{" "}
      <a href={changed({ q: without(labels, "type", "unit") })}>Use any type</a>
    </>,
    <>
      has samples, but the page's selector leaves them out. <a href={changed({ q: "" })}>Clear the selector</a>
    </>,
  ];
  return (
    <p>
      The {side}, <code>{picked}</code>,{" "}
      {reasons[tries.findIndex((each) => each.data?.length)] ?? "matches no samples. Pick another above."}
    </p>
  );
}

function Mismatch({ base, head }: NonNullable<Measures["mismatch"]>) {
  return (
    <Callout tone="info" title="Only shares compare">
      {base.type === head.type
        ? `The base is in ${base.unit} and the head in ${head.unit}, and nothing says how to turn one into the other.`
        : `The base has ${base.type} samples and the head ${head.type} samples. They measure different things, so no change is judged.`}
    </Callout>
  );
}

/** `picked` has the sides without the page's selector. */
export function Comparison(picked: Record<SideName, string>) {
  const { selector } = useScope();
  const [spotlight, setSpotlight] = useState<string>();
  const whole = [and(selector, picked.base), and(selector, picked.head)] as const;
  const samples = useSamples(...whole);
  const [base, head] = samples.selectors ?? [];
  const all = useMeasures(...whole);
  const { measures, isLoading, error } = useMeasures(base, head);

  const failure = all.error ?? error;
  if (failure !== undefined) return <Failure message={failure} />;
  const isBusy = all.isLoading || isLoading || samples.isLoading;
  const empty = all.measures?.empty ?? [];
  if (empty.length > 0) {
    return (
      <Panel title="Nothing to compare">
        <div aria-busy={isBusy}>
          {!all.isLoading && empty.map((side) => <WhyNone key={side} side={side} picked={picked[side]} />)}
        </div>
      </Panel>
    );
  }
  const mismatch = measures?.mismatch;
  const isOfOneType = mismatch?.base.type === mismatch?.head.type;
  // A side whose threads are all idle is still evidence, and shows all the work on the other side as new.
  const idle = measures?.empty ?? [];
  const isShown = all.measures && measures && (idle.length === 0 || !isBusy);
  return (
    <div class="stack" aria-busy={isBusy}>
      {mismatch && <Mismatch {...mismatch} />}
      {isOfOneType && <Verdicts {...picked} onHover={setSpotlight} />}
      <IdleSwitch samples={samples} />
      {isShown && idle.length > 0 && (
        <Callout tone="info" title={`Every thread of the ${idle.join(" and the ")} is idle`}>
          {idle.length === 1 ? "So all the work is on the other side." : "Keep idle threads to compare them."}
        </Callout>
      )}
      {isShown && idle.length < 2 && (
        <Differences
          base={measures.base}
          head={measures.head}
          baseUnit={mismatch?.base.unit}
          isJudged={isOfOneType && idle.length === 0}
          spotlight={spotlight}
          onHover={setSpotlight}
        />
      )}
    </div>
  );
}
