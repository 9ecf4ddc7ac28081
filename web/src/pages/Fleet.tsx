// The first page: every service, with its trend, its release, its widest plateau and what needs attention.

import type { ComponentChildren } from "preact";
import { useMemo } from "preact/hooks";

import { grouped, largest, sum } from "../collections";
import { type Bucket, stacked } from "../components/buckets";
import { Badge, Figures, Meter, Name } from "../components/controls";
import { FileButton } from "../components/Drop";
import { Empty, Loaded, Panel } from "../components/Panel";
import { comparisonOf, type Release, useReleases } from "../components/releases";
import { RangePicker } from "../components/ScopeBar";
import { SelectorInput } from "../components/SelectorInput";
import { type Column, Table } from "../components/Table";
import { ago, className, counted, dateTime, number, percent, rate, seconds, shortName, span } from "../format";
import { type Loading, refresh, useRows } from "../load";
import { changed, href, update } from "../route";
import { ALL_TIME, useScope } from "../scope";
import { and, call, matcher, setting, without } from "../selector";
import type { Finding } from "./Compare";
import type { Process } from "./Memory";

interface Service {
  service: string;
  hosts: number;
  profiles: number;
  last_time: string;
}

interface Blockage {
  service: string;
  dump_id: string;
  host: string;
  time: string;
  deadlocked: number;
  waiting: number;
  lock_class: string | null;
  classes: number;
}

/** Fewer threads than this waiting in one dump is ordinary. */
const CONTENDED_WAITERS = 5;
const MOST_OF_A_KIND = 2;
const SPARK = { width: 150, height: 34 };

const SERVICES = `SELECT service, count(DISTINCT nullif(host, '')) AS hosts, count(*) AS profiles, max(time) AS last_time
FROM profiles GROUP BY service ORDER BY service`;

/** Each service's worst dump. */
function blockagesSql(selector: string): string {
  return `SELECT DISTINCT ON (service) * FROM (
  SELECT service, dump_id, host, time, count(*) FILTER (WHERE deadlocked) AS deadlocked,
    count(lock_class) AS waiting, min(lock_class) AS lock_class, count(DISTINCT lock_class) AS classes
  FROM ${call("lock_chains", selector)} GROUP BY service, dump_id, host, time)
ORDER BY service, deadlocked DESC, waiting DESC, time DESC`;
}

function useService(service: string): { q: string; selector: string } {
  const { labels, selector } = useScope();
  return { q: setting(labels, "service", service), selector: setting(selector, "service", service) };
}

/** The state of a cell that has nothing to show yet, or never will. */
function Pending({ from, none }: { from: Loading<unknown>[]; none: ComponentChildren }) {
  const error = from.find((each) => each.error)?.error;
  if (error) return <span class="worse">Failed: {error}</span>;
  const isLoading = from.some((each) => each.isLoading);
  return (
    <span class="hint" aria-busy={isLoading}>
      {isLoading ? "Loading…" : none}
    </span>
  );
}

function Trend({ service, release }: { service: string; release: Release | undefined }) {
  const buckets = useRows<Bucket>(`SELECT * FROM ${call("timeline", useService(service).selector)}`);
  const plot = useMemo(() => buckets.data && stacked(buckets.data), [buckets.data]);
  const [series, first] = [plot?.series[0], plot?.times[0]];
  if (!plot || !series || first === undefined) return <Pending from={[buckets]} none="No stacks" />;
  const top = largest(series.values, (value) => value ?? 0);
  const x = (time: number) => ((time - first) / ((plot.times.at(-1) ?? first) + plot.width - first)) * SPARK.width;
  const bars = plot.times.map((time, at) => {
    const height = ((series.values[at] ?? 0) / (top || 1)) * (SPARK.height - 3);
    return `M${x(time)} ${SPARK.height}v${-height}H${x(time + plot.width * 0.88)}v${height}z`;
  });
  const label = `Trend of ${service}, at most ${plot.format(top)} ${series.label}`;
  return (
    <svg class="spark" role="img" aria-label={label} {...SPARK}>
      <title>{label}</title>
      <path d={bars.join("")} />
      {release?.previous && <rect x={x(seconds(release.first_seen)) - 1} width={1} height={SPARK.height} />}
    </svg>
  );
}

function Plateau({ service }: { service: string }) {
  const { q, selector } = useService(service);
  const top = useRows<{ name: string; self_share: number }>(
    `SELECT name, self_share FROM ${call("top", and(selector, "idle=false"))} LIMIT 1`,
  );
  const [widest] = top.data ?? [];
  if (!widest) return <Pending from={[top]} none="–" />;
  return (
    <>
      <a class="plain" href={href("explore", { q, fn: widest.name })}>
        <Name name={widest.name} />
      </a>
      <Meter share={widest.self_share}>{percent(widest.self_share)} self</Meter>
    </>
  );
}

interface FindingsProps {
  service: string;
  release: Release | undefined;
  blockages: Loading<Blockage[]>;
  processes: Loading<Process[]>;
  releases: Loading<unknown>;
}

function Findings({ service, release, blockages, processes, releases }: FindingsProps) {
  const { q, selector } = useService(service);
  const side = (name: string) => and(without(selector, "from", "release"), matcher("release", name));
  const regressions = useRows<Finding>(
    release?.previous
      ? `SELECT * FROM ${call("regressions", side(release.previous), side(release.release))} WHERE verdict = 'regression'`
      : undefined,
  );
  const item = (word: string, address: string, text: string) => (
    <a class="finding plain" href={address}>
      <Badge word={word} /> <span>{text}</span>
    </a>
  );
  const few = <Row,>(rows: Row[], show: (row: Row) => ComponentChildren) => [
    ...rows.slice(0, MOST_OF_A_KIND).map(show),
    ...(rows.length > MOST_OF_A_KIND ? [<div class="hint">and {rows.length - MOST_OF_A_KIND} more</div>] : []),
  ];
  const ours = <Row extends { service: string }>(from: Loading<Row[]>) =>
    (from.data ?? []).filter((row) => row.service === service);

  const items = [
    ...ours(blockages).flatMap(({ dump_id: id, host, time, deadlocked, waiting, lock_class, classes }) => {
      const [address, place] = [href("dump", { q, id, at: time }), `${host && ` on ${host}`}, ${ago(time)}`];
      if (deadlocked > 0) return item("deadlock", address, `${counted(deadlocked, "thread")} stuck${place}`);
      const lock = classes === 1 ? className(lock_class ?? "") : "locks";
      return waiting < CONTENDED_WAITERS ? [] : item("contention", address, `${waiting} wait for ${lock}${place}`);
    }),
    ...few(regressions.data ?? [], ({ name, base_share, head_share }) => {
      const text = `${shortName(name)}, ${percent(base_share)} → ${percent(head_share)}`;
      return release && item("regression", comparisonOf(release), text);
    }),
    ...few(ours(processes), ({ process, host, verdict, urgency, slope_bytes_per_s: slope, seconds_to_limit: left }) => {
      const address = href("memory", { q, process });
      if (verdict !== "leak") return item("memory_limit", address, `${host || process} is near its limit`);
      return item(
        "leak",
        address,
        `${urgency === "page" ? "Urgent: " : ""}${rate(slope)} on ${host || process}${left === null ? "" : `, full in ${span(left)}`}`,
      );
    }),
  ];
  return (
    <>
      {items}
      <Pending from={[regressions, blockages, processes, releases]} none={items.length > 0 ? "" : "None"} />
    </>
  );
}

function Services({ services }: { services: Service[] }) {
  const { labels, selector } = useScope();
  const releases = useReleases(selector);
  const blockages = useRows<Blockage>(blockagesSql(selector));
  const processes = useRows<Process>(`SELECT * FROM ${call("memory", selector)} WHERE urgency IS NOT NULL`);
  const byService = grouped(releases.data ?? [], (release) => release.service);
  const current = (service: string) => byService.get(service)?.at(-1);

  const columns: Column<Service>[] = [
    {
      title: "Service",
      cell: ({ service, hosts, last_time }) => (
        <>
          <a class="service" href={href("explore", { q: setting(labels, "service", service) })}>
            {service}
          </a>
          <div class="hint" title={`Last data at ${dateTime(last_time)} UTC`}>
            {hosts > 0 && `${counted(hosts, "host")} · `}seen {ago(last_time)}
          </div>
        </>
      ),
    },
    { title: "Trend", cell: ({ service }) => <Trend service={service} release={current(service)} /> },
    {
      title: "Release",
      cell: ({ service }) => {
        const release = current(service);
        if (!release) return <Pending from={[releases]} none="–" />;
        return (
          <>
            <div class="clip">
              {release.previous ? <a href={comparisonOf(release)}>{release.release}</a> : release.release}
            </div>
            <div class="hint">first seen {ago(release.first_seen)}</div>
          </>
        );
      },
    },
    { title: "Top plateau", kind: "wide", cell: ({ service }) => <Plateau service={service} /> },
    {
      title: "Open findings",
      kind: "prose",
      cell: ({ service }) => <Findings release={current(service)} {...{ service, blockages, processes, releases }} />,
    },
  ];
  return <Table rows={services} columns={columns} pageSize={20} />;
}

function Welcome() {
  const server = new URL(".", location.href).href.replace(/\/$/, "");
  return (
    <section class="panel welcome">
      <img src="icon.svg" alt="" width={48} height={48} />
      <h2>No data yet</h2>
      <h3>Look at one file</h3>
      <p>
        Drop a thread dump, a profile or a GC log anywhere on this page. <FileButton>Choose a file…</FileButton>
      </p>
      <h3>Send files to the store</h3>
      <pre>{`tepui ingest app.jfr --server ${server} --service checkout --release 1.4.0`}</pre>
      <h3>Or send a dump with no client at all</h3>
      <pre>{`jcmd PID Thread.print | curl --data-binary @- '${server}/api/v1/ingest?service=checkout'`}</pre>
      <p>
        To see a sample fleet first, run <code>tepui demo</code>. <button onClick={refresh}>Look again</button>
      </p>
    </section>
  );
}

export function Fleet() {
  const { labels, selector } = useScope();
  const services = useRows<Service>(SERVICES, selector);
  const anything = useRows(services.data?.length === 0 ? "SELECT 1 FROM profiles LIMIT 1" : undefined);
  if (anything.data?.length === 0) return <Welcome />;
  const all = services.data ?? [];
  const newest = all.map((service) => service.last_time).sort((a, b) => seconds(b) - seconds(a))[0];
  return (
    <>
      <div class="bar">
        <SelectorInput label="Selector" value={labels} onChange={(q) => update({ q })} />
        <RangePicker />
      </div>
      {newest && (
        <Figures
          figures={[
            ["Services", number(all.length)],
            ["Hosts", number(sum(all, (service) => service.hosts))],
            ["Profiles and dumps", number(sum(all, (service) => service.profiles))],
            ["Newest data", ago(newest)],
          ]}
        />
      )}
      <Panel title="Services" source={services}>
        <Loaded from={{ ...services, data: services.data && { all } }}>
          {() =>
            all.length > 0 ? (
              <Services services={all} />
            ) : (
              <Empty>
                No service matches. <a href={changed({ q: "", from: ALL_TIME, to: "" })}>Show everything</a>
              </Empty>
            )
          }
        </Loaded>
      </Panel>
    </>
  );
}
