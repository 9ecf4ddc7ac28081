// The first page: what needs attention, and every service with its trend, its release and its widest plateau.

import { useMemo } from "preact/hooks";

import { grouped, largest, sum } from "../collections";
import { stacked } from "../components/buckets";
import { Callout, Figures, Meter, Name } from "../components/marks";
import { Empty, Loaded, Panel } from "../components/Panel";
import { Pending } from "../components/Pending";
import { comparisonOf, currentRelease, useReleases } from "../components/releases";
import { RangePicker, useServices } from "../components/ScopeBar";
import { SelectorInput } from "../components/SelectorInput";
import { Spark } from "../components/Spark";
import { type Column, Table } from "../components/Table";
import { FindingsPanel, KindBadge } from "../findings/Findings";
import { useFindings } from "../findings/rows";
import { ago, counted, dateTime, NO_SERVICE, number, percent, seconds } from "../format";
import type { Finding, ReleaseRow } from "../generated";
import { useSamples } from "../idle";
import { type Loading, useRows } from "../load";
import { changed, href, update, useParams } from "../route";
import { ALL_TIME, useScope } from "../scope";
import { setting } from "../selector";
import { call, count, type RowOf, table, typed } from "../sql";
import { Welcome } from "./Welcome";

const MOST_NAMED = 8;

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

function Trend({ service, release }: { service: string; release: ReleaseRow | undefined }) {
  const buckets = useRows(call("timeline", useService(service).selector));
  const plot = useMemo(() => buckets.data && stacked(buckets.data), [buckets.data]);
  const [series] = plot?.series ?? [];
  if (!plot || !series) return <Pending from={[buckets]} none="No stacks" />;
  const top = largest(series.values, (value) => value ?? 0);
  const label = `Trend of ${service}, at most ${plot.format(top)} ${series.label}`;
  const mark = release?.previous ? seconds(release.first_seen) : undefined;
  return <Spark label={label} times={plot.times} values={series.values} width={plot.width} mark={mark} />;
}

function Plateau({ service }: { service: string }) {
  const { q, selector } = useService(service);
  const samples = useSamples(selector);
  const [narrowed] = samples.selectors ?? [];
  // The leaf of a thread that waits says nothing, so it is charged to the service's own code, as in `tepui top`.
  const by = samples.idle?.areAsideByDefault ? "app" : null;
  const top = useRows(narrowed === undefined ? undefined : call("top", narrowed, by).limit(1));
  const [widest] = top.data ?? [];
  if (!widest) return <Pending from={[{ ...top, isLoading: top.isLoading || samples.isLoading }]} none="–" />;
  return (
    <>
      <a class="plain" href={href("explore", { q, fn: widest.name, by: by ?? "" })}>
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
  const { files } = useParams();
  const releases = useReleases(selector);
  const byService = grouped(releases.data ?? [], (release) => release.service);
  const current = (service: string) => currentRelease(byService.get(service) ?? []);

  const columns: Column<Service>[] = [
    {
      title: "Service",
      cell: ({ service, hosts, last_time }) => (
        <>
          <a class="service" href={href("explore", { q: setting(labels, "service", service), carried: "1" })}>
            {files && service === NO_SERVICE ? "These files" : service}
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

/** Names the services that the time range hides altogether, as it does one whose files are old. */
function OlderServices({ shown }: { shown: Service[] }) {
  const { labels, from } = useScope();
  const all = useServices().data ?? [];
  const inRange = new Set(shown.map((row) => row.service));
  const hidden = all.map((row) => row.service).filter((service) => !inRange.has(service));
  if (labels || from === ALL_TIME || hidden.length === 0) return null;
  const others = hidden.length - MOST_NAMED;
  return (
    <Callout tone="info" title="Not in this time range">
      {hidden.slice(0, MOST_NAMED).join(", ")}
      {others > 0 && ` and ${number(others)} more`}. <a href={changed({ from: ALL_TIME, to: "" })}>Show all time</a>
    </Callout>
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
  const { files } = useParams();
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
      {services.data && !services.isLoading && <OlderServices shown={all} />}
      <FindingsPanel
        from={findings}
        empty={
          files ? (
            <>
              Profiles are judged side against side, on <a href={href("compare")}>Compare</a>.
            </>
          ) : (
            "That takes thread dumps, GC logs, or profiles of two releases."
          )
        }
        withHistory
      />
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
