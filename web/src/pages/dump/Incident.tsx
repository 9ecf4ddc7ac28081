// One finding about threads: its history, and the dump that it is told from, from the cause to the victims.

import { useMemo } from "preact/hooks";

import { Chart } from "../../components/Chart";
import { Callout } from "../../components/marks";
import { Loaded, Panel } from "../../components/Panel";
import type { Plot } from "../../components/plot";
import { FindingList } from "../../findings/Findings";
import { isSame, THREAD_KINDS, useFindings } from "../../findings/rows";
import { number, seconds } from "../../format";
import type { Finding, IncidentRow } from "../../generated";
import { useRows } from "../../load";
import { useParams } from "../../route";
import { useScope } from "../../scope";
import { and, ofProcess } from "../../selector";
import { call } from "../../sql";
import { SourcePanel } from "../SourcePanel";
import { Chain } from "./Chain";
import { type DumpData, useDump } from "./data";
import { OneDump } from "./Dump";
import { DumpBar, GONE, Threads, Waits } from "./Threads";

const MOST_BARS = 60;

function HeldUp({ incident: { history, time } }: { incident: IncidentRow }) {
  const plot = useMemo((): Plot => {
    const times = history.map((count) => seconds(count.time));
    const values = history.map((count) => count.threads);
    return {
      times,
      width: Math.max(((times.at(-1) ?? 0) - (times[0] ?? 0)) / MOST_BARS, 0.5),
      series: [{ label: "Threads", colour: "series-1", kind: "bars", values }],
      format: number,
      marks: [{ time: seconds(time), label: "the dump below" }],
    };
  }, [history]);
  if (history.length < 2) return null;
  return (
    <Panel title="History" hint="Its threads in each dump that shows it, in the worst process. In UTC.">
      <Chart plot={plot} label="Threads over time" height={110} />
    </Panel>
  );
}

function Told({ finding, incident, dump }: { finding: Finding; incident: IncidentRow; dump: DumpData }) {
  const isOfLocks = finding.kind === "deadlock" || finding.kind === "contention";
  const ofDumps = and(useScope().times, ofProcess(dump.facts), "type=threads");
  return (
    <>
      <HeldUp incident={incident} />
      <DumpBar dump={dump} />
      <Chain incident={incident} threads={dump.threads} />
      {isOfLocks && <Waits dump={dump} />}
      {finding.site && <SourcePanel name={finding.site} head={ofDumps} needsRepository />}
      <Threads dump={dump} />
    </>
  );
}

function Found({ finding, incident }: { finding: Finding; incident: IncidentRow }) {
  return (
    <div class="stack">
      <section class="panel" aria-label="Findings">
        <FindingList findings={[finding]} linkOf={() => undefined} />
      </section>
      <Loaded from={useDump(incident.dump_id, incident.time)} empty={GONE}>
        {([dump]) => <div class="stack">{dump && <Told finding={finding} incident={incident} dump={dump} />}</div>}
      </Loaded>
    </div>
  );
}

/** The address has the finding's `kind`, `name` and `scope`, and as `id` the dump that it was told from at the time. */
export function Incident() {
  const { kind, name, scope = "", id = "" } = useParams();
  const { selector } = useScope();
  const findings = useFindings(selector, { kinds: THREAD_KINDS });
  const incidents = useRows(call("incidents", selector));
  const incident = incidents.data?.find((row) => row.kind === kind && row.name === name && row.scope === scope);
  const finding = incident && findings.data?.find((row) => isSame(row, incident));
  const both = { ...incidents, error: incidents.error ?? findings.error, data: findings.data && incidents.data && {} };
  return (
    <Loaded from={both} hideNotes>
      {() =>
        finding ? (
          <Found finding={finding} incident={incident} />
        ) : (
          <div class="stack">
            <Callout tone="info" title="No longer in this time range">
              This is the dump that the finding was told from.
            </Callout>
            <OneDump id={id} at="" />
          </div>
        )
      }
    </Loaded>
  );
}
