// One side of a comparison: a release, a dropped file, a range dragged over the timeline, or any selector.

import { useMemo } from "preact/hooks";

import { stacked } from "../components/buckets";
import { Chart, type Plot } from "../components/Chart";
import { Select } from "../components/controls";
import { Loaded, Panel } from "../components/Panel";
import { SelectorInput } from "../components/SelectorInput";
import type { TimelineRow } from "../generated";
import { type Loading, useRows } from "../load";
import { useScope } from "../scope";
import { and, matcher, setting, valueOf, without } from "../selector";
import { call } from "../sql";

interface Props {
  title: "Base" | "Head";
  value: string;
  /** The label that the menu sets, and its values. */
  choices: { key: string; values: string[] };
  /** The timeline of both sides and all around them. */
  whole: Loading<TimelineRow[]>;
  marks: Plot["marks"];
  onChange: (selector: string) => void;
}

export function Side({ title, value, choices, whole, marks, onChange }: Props) {
  const { selector } = useScope();
  const step = whole.data?.[0]?.step_seconds;
  const own = useRows(value && step ? call("timeline", and(selector, value), null, step) : undefined);
  const plot = useMemo((): Plot => {
    const all = stacked(whole.data ?? []);
    const picked = new Map(own.data?.map((bucket) => [Date.parse(bucket.time) / 1000, bucket.value]));
    const inside = all.times.map((time) => picked.get(time) ?? null);
    const outside = all.times.map((_, at) => Math.max((all.series[0]?.values[at] ?? 0) - (inside[at] ?? 0), 0) || null);
    return {
      ...all,
      marks: marks ?? [],
      hideLegend: true,
      series: [
        { label: title, colour: title === "Base" ? "series-0" : "series-1", kind: "bars", values: inside },
        { label: "The rest", colour: "series-rest", kind: "bars", values: outside },
      ],
    };
  }, [whole.data, own.data, marks]);

  const { key, values } = choices;
  const others = without(value, "from", "to", key);
  const menu = values.length > 0 && (
    <Select
      label={`${title} ${key}`}
      value={valueOf(value, key) ?? ""}
      options={[["", `Any ${key}`], ...values.map((each) => [each, each] as const)]}
      onChange={(picked) => onChange(setting(others, key, picked))}
    />
  );
  const box = (
    <SelectorInput
      label={`${title} selector`}
      value={value}
      within={selector}
      placeholder="Type a selector, or drag below"
      onChange={onChange}
    />
  );
  const onSelect = (from: string, to: string) => onChange(and(others, matcher("from", from), matcher("to", to)));
  return (
    <Panel title={title} hint={box} actions={menu} source={{ ...own, query: undefined }}>
      <Loaded from={whole} empty="No samples in this range." hideNotes>
        {() => <Chart plot={plot} label={`${title} over time`} height={92} onSelect={onSelect} />}
      </Loaded>
    </Panel>
  );
}
