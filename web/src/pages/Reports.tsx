// The schedules that this server runs, and what each run found and delivered.

import { useEffect, useRef, useState } from "preact/hooks";

import { download, messageOf, request } from "../api";
import { Badge } from "../components/marks";
import { Failure, Loaded, Panel } from "../components/Panel";
import { type Column, Table } from "../components/Table";
import { FindingList } from "../findings/Findings";
import { pastPageOf, type StoredReport } from "../findings/past";
import { ago, counted, dateTime } from "../format";
import type { Delivery, Run, ScheduleStatus } from "../generated";
import { refresh, useJson } from "../load";
import { changed, useParams } from "../route";

const MOST_RUNS = 200;

function Schedules() {
  const { schedule } = useParams();
  const schedules = useJson<ScheduleStatus[]>("schedules");
  const columns: Column<ScheduleStatus>[] = [
    {
      title: "Name",
      cell: ({ name }) => <a href={changed({ schedule: name === schedule ? "" : name, id: "" })}>{name}</a>,
    },
    { title: "Runs", cell: (row) => row.trigger },
    { title: "Selector", kind: "wide", cell: (row) => <span class="code">{row.selector || "everything"}</span> },
    { title: "Next run (UTC)", cell: (row) => (row.next_run ? dateTime(row.next_run) : "–") },
    {
      title: "Delivers to",
      kind: "prose",
      cell: (row) => (
        <>
          {row.targets.join(", ") || "This page only"}
          {row.delivery_errors.map((error) => (
            <div class="worse">Not delivered to {error}</div>
          ))}
          {row.last_error && <div class="worse">The last run failed: {row.last_error}</div>}
        </>
      ),
    },
  ];
  const empty = (
    <>
      No schedules. Add a <code>[[schedule]]</code> table to the server's configuration file to get a report each
      morning or after each release.
    </>
  );
  return (
    <Panel title="Schedules" actions={<button onClick={refresh}>Refresh</button>} source={schedules}>
      <Loaded from={schedules} empty={empty}>
        {(rows) => <Table rows={rows} columns={columns} isSelected={(row) => row.name === schedule} />}
      </Loaded>
    </Panel>
  );
}

/** The worst state among a run's deliveries. */
function Sent({ run: { deliveries, held_back } }: { run: Run }) {
  if (held_back) return <Badge word="held back" />;
  const states = ["failed", "pending", "delivered"] as const;
  const worst = states.find((state) => deliveries.some(({ status }) => status === state));
  if (!worst) return null;
  const count = deliveries.filter(({ status }) => status === worst).length;
  const word = count < deliveries.length ? `${count} of ${deliveries.length} ${worst}` : worst;
  return <Badge word={word} tone={({ failed: "bad", pending: "warn", delivered: "plain" } as const)[worst]} />;
}

function OneDelivery({ delivery: { target, status, tries, error, next_try } }: { delivery: Delivery }) {
  return (
    <li>
      <Badge word={status} />
      <div>
        {target}, {counted(tries, "try", "tries")}
        {next_try && `. Next try at ${dateTime(next_try)} UTC`}
        {error && <div class="worse">{error}</div>}
      </div>
    </li>
  );
}

function OneRun({ report }: { report: Run }) {
  const [error, setError] = useState<string>();
  const { tenant } = useParams();
  const path = `reports/${encodeURIComponent(report.id)}`;
  const link = `api/v1/${path}${tenant ? `?tenant=${encodeURIComponent(tenant)}` : ""}`;
  // A run lists only what was found. The rest is in its report, unless that was stored before reports had `rows`.
  const whole = useJson<StoredReport>(`${path}?format=json`);
  const rows = whole.data?.rows ?? [];
  const rowOf = ({ kind, service, name, scope }: Run["findings"][number]) =>
    rows.find(
      (row) =>
        row.status === "found" &&
        row.kind === kind &&
        row.service === service &&
        (row.name ?? "") === name &&
        row.scope === scope,
    );
  const found = report.findings.map((finding) => ({ ...rowOf(finding), ...finding, status: "found" as const }));
  const others = rows.filter((row) => row.status !== "found");
  const save = (format: string) =>
    void download(request(`${path}?format=${format}`), `${report.id}.${format}`).catch((cause: unknown) =>
      setError(messageOf(cause)),
    );
  return (
    <Panel title="Report" hint={`${report.title}, ${dateTime(report.time)} UTC`} source={whole}>
      <p>
        <Badge word={report.verdict} /> <b>{report.headline}</b>
      </p>
      <div class="bar">
        <a class="button primary" href={link} target="_blank" rel="noopener">
          Open the full report
        </a>
        <button onClick={() => save("html")}>Download HTML</button>
        <button onClick={() => save("md")}>Markdown</button>
        <button onClick={() => save("json")}>JSON</button>
      </div>
      {error && (
        <p class="worse" role="alert">
          {error}
        </p>
      )}
      <h3>{counted(report.findings.length, "finding")}</h3>
      <FindingList
        findings={[...found, ...others]}
        linkOf={(finding) => whole.data && pastPageOf(finding, whole.data)}
      />
      {whole.error && <Failure message={whole.error} />}
      {(report.held_back || report.deliveries.length > 0) && <h3>Deliveries</h3>}
      {report.held_back && <p>It was not sent: {report.held_back}.</p>}
      <ul class="deliveries">
        {report.deliveries.map((delivery) => (
          <OneDelivery delivery={delivery} />
        ))}
      </ul>
    </Panel>
  );
}

export function Reports() {
  const { schedule, id } = useParams();
  const query = new URLSearchParams({ limit: String(MOST_RUNS), ...(schedule && { schedule }) });
  const reports = useJson<Run[]>(`reports?${query.toString()}`);
  const picked = id ? reports.data?.find((report) => report.id === id) : reports.data?.[0];
  const columns: Column<Run>[] = [
    {
      title: "Time (UTC)",
      cell: (row) => (
        <a href={changed({ id: row.id })} title={ago(row.time)}>
          {dateTime(row.time)}
        </a>
      ),
    },
    { title: "Verdict", cell: (row) => <Badge word={row.verdict} /> },
    {
      title: "Report",
      kind: "wide",
      cell: (row) => (
        <>
          <div class="hint">{row.title}</div>
          <span title={row.headline}>{row.headline}</span>
        </>
      ),
    },
    { title: "Delivery", cell: (row) => <Sent run={row} /> },
  ];
  const isMissing = id && reports.data && !picked;
  const shown = useRef<HTMLDivElement>(null);
  // On a narrow screen the report is above the list, and so out of sight of whoever picks one.
  useEffect(() => {
    if (id) shown.current?.querySelector("header")?.scrollIntoView({ block: "nearest" });
  }, [id, picked?.id]);
  return (
    <div class="reports">
      <Schedules />
      <div class={picked ? "halves" : undefined}>
        <Panel
          title="Past runs"
          hint={isMissing ? `The run ${id} is not among the last ${MOST_RUNS}.` : schedule}
          source={reports}
        >
          <Loaded
            from={reports}
            empty="No report has run yet. For one now, run: tepui report --server URL -o report.html"
          >
            {(rows) => <Table rows={rows} columns={columns} isSelected={(row) => row === picked} />}
          </Loaded>
        </Panel>
        {picked && (
          <div class="run" ref={shown}>
            <OneRun key={picked.id} report={picked} />
          </div>
        )}
      </div>
    </div>
  );
}
