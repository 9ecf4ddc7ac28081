// The first page: what needs attention, and every service with its trend, its release and its widest plateau.

import type { ComponentChildren } from "preact";
import { useMemo } from "preact/hooks";

import { grouped, largest, sum } from "../collections";
import { stacked } from "../components/buckets";
import { Figures, Meter, Name } from "../components/controls";
import { FileButton } from "../components/Drop";
import { FindingsPanel, KindBadge, useFindings } from "../components/Findings";
import { Empty, Loaded, Panel } from "../components/Panel";
import { comparisonOf, currentRelease, useReleases } from "../components/releases";
import { RangePicker } from "../components/ScopeBar";
import { SelectorInput } from "../components/SelectorInput";
import { type Column, Table } from "../components/Table";
import { ago, counted, dateTime, number, percent, seconds } from "../format";
import type { Finding, ReleaseRow } from "../generated";
import { useSamples } from "../idle";
import { type Loading, refresh, useRows } from "../load";
import { changed, href, update, useParams } from "../route";
import { ALL_TIME, useScope } from "../scope";
import { setting } from "../selector";
import { call, count, type RowOf, table, typed } from "../sql";

const SPARK = { width: 150, height: 34 };

function countOfHosts(host: string) {
  return count(`DISTINCT nullif(${host}, '')`);
}

function servicesSql() {
  return table("profiles")
    .select((c) => ({
      service: c.service,
      hosts: countOfHosts(c.host),
      profiles: count(),
      last_time: typed<string>(`max(${c.time})`),
    }))
    .groupBy((c) => [c.service])
    .orderBy((c) => c.service);
}

type Service = RowOf<typeof servicesSql>;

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

function Trend({ service, release }: { service: string; release: ReleaseRow | undefined }) {
  const buckets = useRows(call("timeline", useService(service).selector));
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
  const samples = useSamples(selector);
  const [narrowed] = samples.selectors ?? [];
  const top = useRows(narrowed === undefined ? undefined : call("top", narrowed).limit(1));
  const [widest] = top.data ?? [];
  if (!widest) return <Pending from={[{ ...top, isLoading: top.isLoading || samples.isLoading }]} none="–" />;
  return (
    <>
      <a class="plain" href={href("explore", { q, fn: widest.name })}>
        <Name name={widest.name} />
      </a>
      <Meter share={widest.self_share ?? 0}>
        {percent(widest.self_share)} self{samples.idle?.areAside && ", idle threads aside"}
      </Meter>
    </>
  );
}

/** One badge for each kind that is ongoing or undecided. The panel above has the whole rows. */
function OpenFindings({ service, findings }: { service: string; findings: Loading<Finding[]> }) {
  const own = (findings.data ?? []).filter((finding) => finding.service === service);
  const open = own.filter((finding) => finding.ongoing || finding.status === "undecided");
  if (open.length === 0) return <Pending from={[findings]} none={own.length > 0 ? "None" : "Nothing to judge"} />;
  return (
    <div class="badges">
      {[...grouped(open, (finding) => finding.kind).values()].map(([worst]) => (
        <KindBadge finding={worst} />
      ))}
    </div>
  );
}

function Services({ services, findings }: { services: Service[]; findings: Loading<Finding[]> }) {
  const { labels, selector } = useScope();
  const releases = useReleases(selector);
  const byService = grouped(releases.data ?? [], (release) => release.service);
  const current = (service: string) => currentRelease(byService.get(service) ?? []);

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
        const newest = byService.get(service)?.at(-1) ?? release;
        return (
          <>
            <div class="clip">
              {release.previous ? <a href={comparisonOf(release)}>{release.release}</a> : release.release}
            </div>
            <div class="hint">
              {newest === release ? (
                `first seen ${ago(release.first_seen)}`
              ) : (
                <>
                  after <a href={comparisonOf(newest)}>{newest.release}</a> was rolled back
                </>
              )}
            </div>
          </>
        );
      },
    },
    { title: "Top plateau", kind: "wide", cell: ({ service }) => <Plateau service={service} /> },
    {
      title: "Open findings",
      kind: "prose",
      cell: ({ service }) => <OpenFindings service={service} findings={findings} />,
    },
  ];
  return <Table rows={services} columns={columns} pageSize={20} />;
}

function Welcome() {
  const server = new URL(".", location.href).href.replace(/\/$/, "");
  // The name comes from a link, and is about to be pasted into a shell.
  const tenant = encodeURIComponent(useParams().tenant ?? "").replaceAll("'", "'\\''");
  const [option, header] = tenant ? [` --tenant='${tenant}'`, ` -H 'X-Scope-OrgID: ${tenant}'`] : ["", ""];
  return (
    <section class="panel welcome">
      <img src="icon.svg" alt="" width={48} height={48} />
      <h2>No data yet</h2>
      <h3>Look at one file</h3>
      <p>
        Drop a thread dump, a profile or a GC log anywhere on this page. <FileButton>Choose a file…</FileButton>
      </p>
      <h3>Send files to the store</h3>
      <pre>{`tepui ingest app.jfr --server ${server}${option} --service checkout --release 1.4.0`}</pre>
      <h3>Or send a dump with no client at all</h3>
      <pre>{`jcmd PID Thread.print | curl${header} --data-binary @- '${server}/api/v1/ingest?service=checkout'`}</pre>
      <p>
        To see a sample fleet first, run <code>tepui demo</code>. <button onClick={refresh}>Look again</button>
      </p>
    </section>
  );
}

export function Fleet() {
  const { labels, selector } = useScope();
  const services = useRows(servicesSql(), selector);
  // A host may run several services.
  const hosts = useRows(
    table("profiles").select((c) => ({ hosts: countOfHosts(c.host) })),
    selector,
  );
  const findings = useFindings(selector);
  const anything = useRows(services.data?.length === 0 ? table("profiles").pick("time").limit(1) : undefined);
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
            ["Hosts", number(hosts.data?.[0]?.hosts)],
            ["Profiles and dumps", number(sum(all, (service) => service.profiles))],
            ["Newest data", ago(newest)],
          ]}
        />
      )}
      <FindingsPanel from={findings} empty="That takes thread dumps, GC logs, or profiles of two releases." />
      <Panel title="Services" source={services}>
        <Loaded from={{ ...services, data: services.data && { all } }}>
          {() =>
            all.length > 0 ? (
              <Services services={all} findings={findings} />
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
