// One function's share over time, with the releases and its changes marked.

import { useMemo } from "preact/hooks";

import { percent, seconds } from "../format";
import { useRows } from "../load";
import { only } from "../selector";
import { call } from "../sql";
import { changeMarks, useChanges } from "./changes";
import { Chart } from "./Chart";
import { Loaded } from "./Panel";
import type { Plot } from "./plot";
import { releaseMarks, useReleases } from "./releases";

interface Props {
  selector: string;
  name: string;
  spansRange?: boolean;
}

export function ShareOverTime({ selector, name, spansRange = true }: Props) {
  const history = useRows(call("function_timeline", selector, name));
  const releases = useReleases(only(selector, "service", "to")).data;
  const changes = useChanges(selector, name);
  const plot = useMemo((): Plot => {
    const rows = history.data ?? [];
    return {
      times: rows.map((row) => seconds(row.time)),
      width: rows[0]?.step_seconds ?? 0,
      series: [
        { label: "Total share", colour: "series-0", kind: "line", values: rows.map((row) => row.total_share) },
        { label: "Self share", colour: "series-1", kind: "dashes", values: rows.map((row) => row.self_share) },
      ],
      format: percent,
      marks: [...releaseMarks(releases), ...changeMarks(changes)],
      spansRange,
    };
  }, [history.data, releases, changes]);
  return (
    <Loaded from={history} empty="No samples." hideNotes>
      {() => <Chart plot={plot} label="The function's share over time" height={120} />}
    </Loaded>
  );
}
