// Shows the rows of `findings()`, all of them and in the server's order. The UI judges nothing itself: every verdict
// on a page, and everything green, is one of these rows.

import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";

import { distinct, grouped } from "../collections";
import { Badge, Prose } from "../components/marks";
import { Loaded, Panel } from "../components/Panel";
import { More } from "../components/Table";
import { ago, dateTime, NO_SERVICE, number } from "../format";
import type { Finding } from "../generated";
import type { Loading } from "../load";
import { href, useParams } from "../route";
import { History } from "./History";
import { pageOf } from "./links";
import { INCIDENT_KINDS, type Shown } from "./rows";

const MOST_PROCESSES_NAMED = 5;
/** Each costs a query for its history. Ongoing findings are all listed, however many they are. */
const MOST_HISTORIES = 20;
/** It stands in for a missing instance, and would be taken for a process id. */
const MARK_OF_A_JVM = /\/jvm-\d+$/;
const FIRST_ENDED = 5;

export function KindBadge({ finding: { kind, status, urgency, ongoing } }: { finding: Shown }) {
  if (status === "undecided") return <Badge word={kind === "silent" ? "no data" : `${kind} undecided`} tone="unsure" />;
  return <Badge word={kind} tone={!ongoing ? "plain" : urgency === "page" ? "bad" : "warn"} />;
}

/** The evidence has a selector of its own. */
function evidenceAddress({ evidence }: Shown): string {
  return href("sql", { sql: evidence });
}

function Facts({ finding }: { finding: Shown }) {
  const { status, urgency, ongoing, first_time, last_time, processes, site, symptoms = [] } = finding;
  const named = processes
    .slice(0, MOST_PROCESSES_NAMED)
    .map((process) => process.replace(MARK_OF_A_JVM, "").replace(/^\/|\/$/g, ""));
  const unnamed = processes.length - named.length;
  const facts = [
    urgency && (urgency === "page" ? "Wake someone" : "File a ticket"),
    status === "found" && (ongoing ? "ongoing" : "ended"),
    first_time && first_time !== last_time && `first seen ${ago(first_time)}`,
    last_time && `last seen ${ago(last_time)}`,
    site && `in ${site}`,
    symptoms.length > 0 && `includes ${symptoms.join(", ").replaceAll("_", " ")}`,
    distinct(named.filter(Boolean)).join(", ") + (unnamed > 0 ? ` and ${unnamed} more` : ""),
  ];
  const times = first_time && last_time ? `${dateTime(first_time)} to ${dateTime(last_time)} UTC` : undefined;
  return (
    <div class="hint facts" title={times}>
      {facts.filter(Boolean).join(" · ")}
    </div>
  );
}

interface ListProps {
  findings: Shown[];
  /** Where a finding leads, besides its evidence. */
  linkOf?: typeof pageOf;
  /** For a page about one moment, where it would mislead to say whether a finding goes on. */
  hideFacts?: boolean;
  withHistory?: boolean;
}

function Service({ name }: { name: string }) {
  return useParams().files && name === NO_SERVICE ? null : <b>{name}</b>;
}

function Item({ finding, linkOf = pageOf, hideFacts, withHistory }: Omit<ListProps, "findings"> & { finding: Shown }) {
  const { status, service, text, advice, evidence, is_new } = finding;
  const link = linkOf(finding, useParams().q ?? "");
  return (
    <li class={status}>
      <span>
        <KindBadge finding={finding} /> {is_new && <Badge word="new" />}
      </span>
      <div>
        <div>
          <Service name={service} /> <Prose text={text} />
        </div>
        {advice && (
          <div class="advice">
            <Prose text={advice} />
          </div>
        )}
        {!hideFacts && <Facts finding={finding} />}
      </div>
      <span class="aside">
        {withHistory && status === "found" && <History finding={finding} />}
        <span class="links">
          {link && <a href={link[1]}>{link[0]}</a>}
          {evidence && (
            <a href={evidenceAddress(finding)} title="The query that shows it">
              Evidence
            </a>
          )}
        </span>
      </span>
    </li>
  );
}

/** One line for the services that lack the same evidence. */
function UndecidedAlike({ findings, linkOf = pageOf }: { findings: [Shown, ...Shown[]] } & Pick<ListProps, "linkOf">) {
  const [first] = findings;
  const { q = "" } = useParams();
  return (
    <li class="undecided">
      <span>
        <KindBadge finding={first} />
      </span>
      <div>
        <div class="services">
          {findings.map((finding) => (
            <a href={linkOf(finding, q)?.[1] ?? evidenceAddress(finding)} title={finding.text}>
              {finding.service}
            </a>
          ))}
        </div>
        <div class="advice">
          <Prose text={first.advice} />
        </div>
      </div>
    </li>
  );
}

/** One line for a kind, since a healthy fleet has a clear row for each kind in each service. */
function Clear({ findings }: { findings: [Shown, ...Shown[]] }) {
  const [first] = findings;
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
          <Service name={first.service} /> <Prose text={first.text} />
        </div>
      ) : (
        <div class="services">{findings.map(service)}</div>
      )}
      <span class="links">{isOne && first.evidence && <a href={evidenceAddress(first)}>Evidence</a>}</span>
    </li>
  );
}

/** A healthy service has a clear row for each kind of incident, so services with the same kinds share a line. */
function ClearOfIncidents({ findings }: { findings: Shown[] }) {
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
            <Service name={services.map(([service]) => service).join(", ")} /> {kinds}
          </div>
        </li>
      ))}
    </>
  );
}

export function FindingList({ findings, withHistory, ...rest }: ListProps) {
  const [endedShown, setEndedShown] = useState(FIRST_ENDED);
  const found = findings.filter((finding) => finding.status === "found");
  const listed = found.slice(0, found.findLastIndex((finding) => finding.ongoing) + 1 + endedShown);
  // One with a name is a suspicion of its own, and not a lack of evidence.
  const undecided = grouped(
    findings.filter((finding) => finding.status === "undecided"),
    (finding) => (finding.name ? finding : `${finding.kind} ${finding.advice ?? ""}`),
  );
  const allClear = findings.filter((finding) => finding.status === "clear");
  const isIncident = (finding: Shown) => INCIDENT_KINDS.includes(finding.kind);
  const clear = grouped(
    allClear.filter((finding) => !isIncident(finding)),
    (finding) => finding.kind,
  );
  return (
    <ul class="findings">
      {listed.map((finding, at) => (
        <Item
          key={[finding.kind, finding.service, finding.name, finding.scope].join()}
          finding={finding}
          withHistory={!!withHistory && at < MOST_HISTORIES}
          {...rest}
        />
      ))}
      {found.length > listed.length && (
        <li>
          <More left={found.length - listed.length} onClick={() => setEndedShown(endedShown * 4)} />
        </li>
      )}
      {[...undecided.values()].map((alike) =>
        distinct(alike.map((finding) => finding.service)).length > 2 ? (
          <UndecidedAlike findings={alike} {...rest} />
        ) : (
          alike.map((finding) => <Item finding={finding} {...rest} />)
        ),
      )}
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
  empty: ComponentChildren;
  children?: ComponentChildren;
}

/** As `1 to act on now, 2 that can wait`. Empty if there is nothing to count. */
export function tally(findings: Finding[]): string {
  const parts: [string, (finding: Finding) => boolean][] = [
    ["to act on now", (finding) => finding.urgency === "page"],
    ["that can wait", (finding) => finding.urgency === "ticket"],
    ["ended", (finding) => finding.status === "found" && !finding.ongoing],
    ["undecided", (finding) => finding.status === "undecided"],
  ];
  const counts = parts.map(([words, holds]) => [findings.filter(holds).length, words] as const);
  return counts.flatMap(([count, words]) => (count > 0 ? `${number(count)} ${words}` : [])).join(", ");
}

export function FindingsPanel({ from, empty, children, ...rest }: PanelProps) {
  return (
    <Panel title="Findings" hint={from.error ? "" : tally(from.data ?? [])} source={from}>
      <Loaded from={from} empty={<>Nothing was judged. {empty}</>} hideNotes>
        {(findings) => <FindingList findings={findings} {...rest} />}
      </Loaded>
      {children}
    </Panel>
  );
}
