// Finds out why a view has nothing to show, and keeps a page from opening empty because of what was chosen on another.

import type { ComponentChildren } from "preact";
import { useEffect, useState } from "preact/hooks";

import { Callout } from "./components/marks";
import { fetchRows, useRows } from "./load";
import { amend, changed, type Params, route, useParams } from "./route";
import { ALL_TIME, useScope } from "./scope";
import { and, only, terms, without } from "./selector";
import { type Statement, table } from "./sql";

const samples = table("samples").pick("time");
const classes = table("heap_classes").pick("time");
const [dumps, collections] = [table("dumps").pick("time"), table("gc_events").pick("time")];

/** What each kind of evidence is called, and where it is stored. */
const EVIDENCE = {
  stacks: ["stacks", samples],
  dumps: ["thread dumps", dumps],
  waits: [
    "thread dumps or lock profiles",
    dumps,
    samples.where((c) => `${c.type} IN ('lock', 'native-lock', 'block', 'mutex')`),
  ],
  memory: ["GC logs or counters", collections, table("counters").pick("time"), classes],
  collections: ["GC logs", collections],
  heaps: ["heap dumps", classes.where((c) => `${c.retained_bytes} IS NOT NULL`)],
  allocations: ["allocation profiles", samples.where((c) => `${c.type} = 'alloc'`)],
} as const;

export type Evidence = keyof typeof EVIDENCE;

/** It has a row if the store has any such evidence. */
function probe(evidence: Evidence): Statement<{ time: string }> {
  const [, ...sources] = EVIDENCE[evidence];
  return { text: sources.map((source) => `(${source.limit(1).text})`).join(" UNION ALL ") };
}

/** Says so if the time range or the selector hides the evidence. `children` are for when neither does. */
export function WhyEmpty({ evidence, children }: { evidence: Evidence; children: ComponentChildren }) {
  const { labels, selector } = useScope();
  const service = only(labels, "service");
  const tries = [selector, labels, service, ""].map((where) => useRows(probe(evidence), where));
  if (tries.some((each) => each.isLoading)) return <span aria-busy>Loading…</span>;
  const [noun] = EVIDENCE[evidence];
  const link = (title: string, params: Params) => <a href={changed({ ...params, from: ALL_TIME, to: "" })}>{title}</a>;
  switch (tries.findIndex((each) => each.data?.length)) {
    case 1:
      return (
        <>
          There are {noun}, but not in this time range. {link("Show all time", {})}
        </>
      );
    case 2:
      return (
        <>
          There are {noun}, but the selector leaves them out. {link("Show them", { q: service })}
        </>
      );
    case 3:
      return (
        <>
          {children} Other services have {noun}. {link("Show all services", { q: "" })}
        </>
      );
    default:
      return <>{children}</>;
  }
}

/** The keys that say which samples of a process are meant, in the order in which they are given up. */
const GIVEN_UP = [["stack", "thread", "state", "idle"], ["type", "unit"], ["release"]];

interface Fit {
  params: Params;
  notice: string;
}

/** The least change to the scope that leaves it some evidence. The service always stays. */
async function fitted(evidence: Evidence, labels: string, times: string, files?: string): Promise<Fit | undefined> {
  const wider = GIVEN_UP.map((_, at) => without(labels, ...GIVEN_UP.slice(0, at + 1).flat()));
  for (const q of new Set([labels, ...wider, only(labels, "service")])) {
    for (const range of new Set([times, ""])) {
      if ((await fetchRows(probe(evidence), files, and(q, range))).length === 0) continue;
      const left = terms(without(labels, ...terms(q).map((term) => term.key))).flatMap((term) => term.text || []);
      const causes = [...left, ...(range === times ? [] : ["the time range"])];
      if (causes.length === 0) return undefined;
      const notice = `No ${EVIDENCE[evidence][0]} matched, so this view leaves out ${causes.join(" and ")}.`;
      return { params: { q, ...(range !== times && { from: ALL_TIME, to: "" }) }, notice };
    }
  }
  return undefined;
}

/** `carried` in the address says that its scope was chosen for another page or service. */
export function Fitted({ evidence, children }: { evidence: Evidence | undefined; children: ComponentChildren }) {
  const { carried, files } = useParams();
  const { labels, times, selector } = useScope();
  const [said, setSaid] = useState<{ notice: string; selector: string }>();
  useEffect(() => {
    if (!carried) return;
    const asked = route.value;
    // If a probe fails, the page's own queries fail too, and say why.
    const fit = evidence ? fitted(evidence, labels, times, files).catch(() => undefined) : Promise.resolve(undefined);
    void fit.then((found) => {
      if (route.value !== asked) return;
      setSaid(found && { notice: found.notice, selector: and(found.params.q, found.params.from ? "" : times) });
      amend({ ...found?.params, carried: "" });
    });
  }, [route.value]);
  if (carried)
    return (
      <div class="empty" role="status" aria-busy>
        Loading…
      </div>
    );
  return (
    <>
      {said?.selector === selector && (
        <Callout tone="info" title="Widened">
          {said.notice}
        </Callout>
      )}
      {children}
    </>
  );
}
