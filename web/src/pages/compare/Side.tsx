// One side of a comparison: a release, a dropped file, a range dragged over the timeline, or any selector.

import { useMemo } from "preact/hooks";

import { stacked } from "../../components/buckets";
import { Chart } from "../../components/Chart";
import { Select } from "../../components/controls";
import { Loaded, Panel } from "../../components/Panel";
import type { Plot } from "../../components/plot";
import { SelectorInput } from "../../components/SelectorInput";
import type { TimelineRow } from "../../generated";
import { type Loading, useRows } from "../../load";
import { useScope } from "../../scope";
import { and, matcher, valueOf, without } from "../../selector";
import { call } from "../../sql";

/** An entry of the menu, which sets the label `key`. */
export interface Choice {
  title: string;
  key: string;
  value: string;
  /** What it stands for, if its title does not say. */
  about?: string;
}

export interface Timeline {
  /** Of both sides and all around them. */
  whole: Loading<TimelineRow[]>;
  marks: Plot["marks"];
}

interface Props {
  title: "Base" | "Head";
  value: string;
  /** What the choices are, such as `release`. */
  noun: string;
  choices: Choice[];
  /** Undefined for files whose times mean nothing. */
  timeline: Timeline | undefined;
  onChange: (selector: string) => void;
}

interface ChartProps extends Timeline, Pick<Props, "title" | "value"> {
  onSelect: (from: string, to: string) => void;
}

function SideChart({ title, value, whole, marks, onSelect }: ChartProps) {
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
  return (
    <div aria-busy={own.isLoading}>
      <Loaded from={whole} empty="The page's selector and time range match no samples." hideNotes>
        {() => <Chart plot={plot} label={`${title} over time`} height={92} onSelect={onSelect} />}
      </Loaded>
    </div>
  );
}

export function Side({ title, value, noun, choices, timeline, onChange }: Props) {
  const { selector } = useScope();
  const others = without(value, "from", "to", ...choices.map((choice) => choice.key));
  const chosen = choices.find((choice) => valueOf(value, choice.key) === choice.value);
  const pick = (picked: string) => {
    const choice = choices.find((each) => each.title === picked);
    onChange(and(others, choice && matcher(choice.key, choice.value)));
  };
  const menu = choices.length > 0 && (
    <Select
      label={`${title} ${noun}`}
      value={chosen?.title ?? valueOf(value, noun) ?? ""}
      options={[["", `Any ${noun}`], ...choices.map((each) => [each.title, each.title] as const)]}
      onChange={pick}
    />
  );
  const box = (
    <SelectorInput
      label={`${title} selector`}
      value={value}
      within={selector}
      placeholder={timeline ? "Type a selector, or drag below" : "Type a selector"}
      onChange={onChange}
    />
  );
  const onSelect = (from: string, to: string) => onChange(and(others, matcher("from", from), matcher("to", to)));
  return (
    <Panel title={title} hint={box} actions={menu}>
      {chosen?.about && <p class="side-files">{chosen.about}</p>}
      {timeline && <SideChart title={title} value={value} onSelect={onSelect} {...timeline} />}
    </Panel>
  );
}
