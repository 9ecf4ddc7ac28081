// What every page about one dump shows: who waits for whom, identical stacks together, and threads by state and pool.

import { sum } from "../../collections";
import { Figures } from "../../components/marks";
import { Loaded, Panel } from "../../components/Panel";
import { useFileOfDump } from "../../drops/files";
import { dateTime, number, processName, shortName } from "../../format";
import type { TreeThread } from "../../generated";
import { href } from "../../route";
import { and, ofProcess } from "../../selector";
import type { DumpData, Thread } from "./data";
import { Stacks } from "./Stacks";
import { Tally } from "./Tally";
import { WaitGraph } from "./WaitGraph";

export const GONE = "This dump is not in the store. It may have expired.";

export function DumpBar({ dump: { id, facts } }: { dump: DumpData }) {
  const file = useFileOfDump()?.({ ...facts, dump_id: id });
  return (
    <div class="bar">
      <a class="button" href={href("locks")}>
        ← All dumps
      </a>
      <h2 class="grow">
        {file ?? (processName(facts) || "Thread dump")} <span class="hint">{dateTime(facts.time)} UTC</span>
      </h2>
      <a class="button" href={href("explore", { q: and(ofProcess(facts), "type=threads"), by: "app", carried: "1" })}>
        This process's dumps as a flame graph
      </a>
    </div>
  );
}

export function Waits({ dump: { threads, trees } }: { dump: DumpData }) {
  const doing = (holder: TreeThread) => {
    const thread = threads.find((each) => each.thread_id === holder.id);
    const leaf = thread?.frames.at(-1)?.name;
    return thread ? `${thread.state.replace("_", " ")}${leaf ? ` in ${shortName(leaf)}` : ""}` : "not in the dump";
  };
  if (trees.data?.length === 0) return null;
  return (
    <Panel title="Wait-for graph" hint="Who waits for whose lock. Pick a box to see its stack." source={trees}>
      <Loaded from={trees}>{(rows) => <WaitGraph trees={rows} doing={doing} />}</Loaded>
    </Panel>
  );
}

export function Threads({ dump }: { dump: DumpData }) {
  const { threads, trees } = dump;
  const howMany = (keep: (thread: Thread) => boolean | null) => number(threads.filter(keep).length);
  return (
    <>
      <Figures
        figures={[
          ["Threads", number(threads.length)],
          ["Working", howMany((thread) => !thread.idle)],
          ["Idle", howMany((thread) => thread.idle)],
          ["Seen waiting for a lock", number(trees.data && sum(trees.data, (tree) => tree.waiting))],
          ["Daemon", howMany((thread) => thread.daemon)],
        ]}
      />
      <div class="split">
        <Stacks dump={dump} />
        <div class="stack">
          <Tally by="state" threads={threads} />
          <Tally by="pool" threads={threads} />
        </div>
      </div>
    </>
  );
}
