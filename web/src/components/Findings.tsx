// Shows the rows of `findings()`, all of them and in the server's order. The UI judges nothing itself: every verdict
// on a page, and everything green, is one of these rows.

import type { ComponentChildren } from "preact";

import { grouped } from "../collections";
import { ago, dateTime, iso, justAfter, seconds } from "../format";
import type { Finding, ReportedFinding } from "../generated";
import { type Loading, useRows } from "../load";
import { href, useParams } from "../route";
import { ALL_TIME } from "../scope";
import { and, anyOf, matcher, setting, without } from "../selector";
import { call } from "../sql";
import { Badge } from "./controls";
import { Loaded, Panel } from "./Panel";

type Kind = Finding["kind"];

interface Options {
  kinds?: Kind[];
  base?: string;
  head?: string;
  container_limit?: string;
  footprint?: string;
}

/** What a stored run keeps of a finding, with the rest where it is known. */
export type Shown = Pick<Finding, (keyof Finding & keyof ReportedFinding) | "status"> &
  Partial<Finding & Pick<ReportedFinding, "is_new">>;

const MOST_PROCESSES_NAMED = 5;
const SECONDS_BEFORE_CHANGE = 3 * 86_400;

/** What holds threads up, apart from locks. A healthy service has a clear row for each, so they share a line. */
const INCIDENT_KINDS: Kind[] = [
  "pool_starvation",
  "resource_pool_exhausted",
  "pinned_carriers",
  "external_wait",
  "pool_saturated",
  "thread_leak",
  "finalizer_blocked",
  "deep_stack",
  "cpu_spin",
];
/** The evidence of such a finding names the dump that it was told from. */
const DUMP_IN_EVIDENCE = /dump_id = '(\w+)'/;
/** Every kind that is judged from thread dumps. */
export const THREAD_KINDS: Kind[] = ["deadlock", "contention", ...INCIDENT_KINDS];

export function useFindings(selector: string | undefined, { kinds, ...others }: Options = {}): Loading<Finding[]> {
  const settings = Object.entries<string | undefined>({ kinds: kinds?.join(","), ...others });
  const options = and(...settings.map(([name, value]) => value && matcher(name, value)));
  return useRows(selector === undefined ? undefined : call("findings", selector, options || null));
}

/** `labels` with the service of a finding from profiles, and the type of sample that its `scope` starts with. */
export function narrowedTo({ service, scope }: Shown, labels: string): string {
  const [type, ofService] = [scope.split(" ")[0], setting(labels, "service", service)];
  return type ? setting(ofService, "type", type) : ofService;
}

/** A page to look into a finding on, and what to call the link. `labels` is the selector that it was found under. */
export function pageOf(finding: Shown, labels: string): [title: string, address: string] | undefined {
  const { kind, status, service, name, release, hosts = [], first_time, last_time } = finding;
  if (!service) return undefined;
  const q = setting(labels, "service", service);
  switch (kind) {
    case "deadlock":
    case "contention":
    case "pool_starvation":
    case "resource_pool_exhausted":
    case "pinned_carriers":
    case "external_wait":
    case "pool_saturated":
    case "thread_leak":
    case "finalizer_blocked":
    case "deep_stack":
    case "cpu_spin": {
      const dump = DUMP_IN_EVIDENCE.exec(finding.evidence)?.[1];
      if (dump && INCIDENT_KINDS.includes(kind)) return ["See the threads", href("dump", { q, id: dump })];
      if (status !== "found" || !first_time || !last_time || INCIDENT_KINDS.includes(kind))
        return ["Open Locks", href("locks", { q })];
      const among = and(q, anyOf("host", hosts), matcher("from", first_time), matcher("to", justAfter(last_time)));
      return [kind === "deadlock" ? "See the cycle" : "See the queue", href("dump", { q, among })];
    }
    case "regression":
    case "outlier_host": {
      const sides = release ? { release, from: ALL_TIME, to: "" } : {};
      return [
        "Compare",
        href("compare", { q: without(narrowedTo(finding, labels), "release"), fn: name ?? "", ...sides }),
      ];
    }
    case "change": {
      const from = first_time && status === "found" ? iso(seconds(first_time) - SECONDS_BEFORE_CHANGE) : ALL_TIME;
      const whole = without(narrowedTo(finding, labels), "release");
      return ["See the timeline", href("explore", { q: whole, fn: name ?? "", from, to: "" })];
    }
    case "leak":
    case "memory_limit":
    case "gc_thrash":
    case "long_pauses":
      return ["Open Memory", href("memory", { q })];
    case "silent":
    case "check":
    case "error":
      return undefined;
  }
}

export function KindBadge({ finding: { kind, status, urgency, ongoing } }: { finding: Shown }) {
  if (status === "undecided") return <Badge word={kind === "silent" ? "no data" : `${kind} undecided`} tone="unsure" />;
  return <Badge word={kind} tone={!ongoing ? "plain" : urgency === "page" ? "bad" : "warn"} />;
}

/** The evidence has a selector of its own. */
function evidenceAddress({ evidence }: Shown): string {
  return href("sql", { sql: evidence });
}

function Facts({ finding }: { finding: Shown }) {
  const { status, urgency, ongoing, first_time, last_time, processes, site } = finding;
  const named = processes.slice(0, MOST_PROCESSES_NAMED).map((process) => process.replace(/^\/|\/$/g, ""));
  const unnamed = processes.length - named.length;
  const facts = [
    urgency && (urgency === "page" ? "Wake someone" : "File a ticket"),
    status === "found" && (ongoing ? "ongoing" : "ended"),
    first_time && first_time !== last_time && `first seen ${ago(first_time)}`,
    last_time && `last seen ${ago(last_time)}`,
    site && `in ${site}`,
    named.join(", ") + (unnamed > 0 ? ` and ${unnamed} more` : ""),
  ];
  const times = first_time && last_time ? `${dateTime(first_time)} to ${dateTime(last_time)} UTC` : undefined;
  return (
    <div class="hint facts" title={times}>
      {facts.filter(Boolean).join(" · ")}
    </div>
  );
}

/** Advice marks commands with backticks. */
function Advice({ text }: { text: string }) {
  return <div>{text.split(/`([^`]+)`/).map((part, at) => (at % 2 === 1 ? <code>{part}</code> : part))}</div>;
}

interface ListProps {
  findings: Shown[];
  /** Where a finding leads, besides its evidence. */
  linkOf?: typeof pageOf;
  /** For a page about one moment, where it would mislead to say whether a finding goes on. */
  hideFacts?: boolean;
}

function Item({ finding, linkOf = pageOf, hideFacts }: Omit<ListProps, "findings"> & { finding: Shown }) {
  const { status, service, text, advice, evidence, is_new } = finding;
  const { q = "", files } = useParams();
  const link = linkOf(finding, q);
  return (
    <li class={status}>
      <span>
        <KindBadge finding={finding} /> {is_new && <Badge word="new" />}
      </span>
      <div>
        <div>
          {!files && <b>{service}</b>} {text}
        </div>
        {advice && <Advice text={advice} />}
        {!hideFacts && <Facts finding={finding} />}
      </div>
      <span class="links">
        {link && <a href={link[1]}>{link[0]}</a>}
        {evidence && <a href={evidenceAddress(finding)}>Evidence</a>}
      </span>
    </li>
  );
}

/** One line for a kind, since a healthy fleet has a clear row for each kind in each service. */
function Clear({ findings }: { findings: [Shown, ...Shown[]] }) {
  const [first] = findings;
  const { files } = useParams();
  const service = (finding: Shown) => (
    <a href={evidenceAddress(finding)} title={finding.text}>
      {finding.service}
    </a>
  );
  const isOne = findings.length === 1;
  return (
    <li class="clear">
      <span>
        <Badge word={first.kind === "silent" ? "not silent" : `no ${first.kind}`} tone="good" />
      </span>
      {isOne ? (
        <div>
          {!files && <b>{first.service}</b>} {first.text}
        </div>
      ) : (
        <div class="services">{findings.map(service)}</div>
      )}
      <span class="links">{isOne && first.evidence && <a href={evidenceAddress(first)}>Evidence</a>}</span>
    </li>
  );
}

/** One line for the services in which the same kinds of incident are clear. */
function ClearOfIncidents({ findings }: { findings: Shown[] }) {
  const { files } = useParams();
  const byService = [...grouped(findings, (finding) => finding.service)];
  const alike = grouped(byService, ([, rows]) => rows.map((row) => row.kind.replaceAll("_", " ")).join(", "));
  return (
    <>
      {[...alike].map(([kinds, services]) => (
        <li class="clear">
          <span>
            <Badge word="ruled out" tone="good" />
          </span>
          <div>
            {!files && <b>{services.map(([service]) => service).join(", ")}</b>} {kinds}
          </div>
          <span class="links" />
        </li>
      ))}
    </>
  );
}

export function FindingList({ findings, ...rest }: ListProps) {
  const allClear = findings.filter((finding) => finding.status === "clear");
  const isIncident = (finding: Shown) => INCIDENT_KINDS.includes(finding.kind);
  const clear = grouped(
    allClear.filter((finding) => !isIncident(finding)),
    (finding) => finding.kind,
  );
  return (
    <ul class="findings">
      {findings.map((finding) => finding.status !== "clear" && <Item finding={finding} {...rest} />)}
      {[...clear.values()].map((ofKind) => (
        <Clear findings={ofKind} />
      ))}
      <ClearOfIncidents findings={allClear.filter(isIncident)} />
    </ul>
  );
}

interface PanelProps extends Omit<ListProps, "findings"> {
  from: Loading<Finding[]>;
  /** Says what evidence is missing when there is no row at all. */
  empty: string;
  children?: ComponentChildren;
}

export function FindingsPanel({ from, empty, children, ...rest }: PanelProps) {
  return (
    <Panel title="Findings" hint="Worst first." source={from}>
      <Loaded from={from} empty={`Nothing was judged. ${empty}`} hideNotes>
        {(findings) => <FindingList findings={findings} {...rest} />}
      </Loaded>
      {children}
    </Panel>
  );
}
