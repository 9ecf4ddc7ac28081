// The schedules that this server runs, and what each run found and delivered.

import { useState } from "preact/hooks";

import { download, messageOf, request } from "../api";
import { Badge } from "../components/controls";
import { Loaded, Panel } from "../components/Panel";
import { type Column, Table } from "../components/Table";
import { ago, counted, dateTime } from "../format";
import { refresh, useJson } from "../load";
import { changed, href, useParams } from "../route";
import { matcher } from "../selector";

interface Report {
  id: string;
  schedule: string;
  title: string;
  time: string;
  verdict: string;
  headline: string;
  findings: { kind: string; service: string; name: string; text: string; is_new: boolean }[];
  deliveries: { target: string; status: string; tries: number; error: string | null }[];
}

interface Schedule {
  name: string;
  trigger: string;
  selector: string;
  next_run: string | null;
  last_error: string | null;
  targets: string[];
}

const MOST_RUNS = 200;
const PAGE_OF: Partial<Record<string, string>> = {
  regression: "compare",
  outlier_host: "compare",
  deadlock: "locks",
  leak: "memory",
  memory_limit: "memory",
};

function Schedules() {
  const { schedule } = useParams();
  const schedules = useJson<Schedule[]>("schedules");
  const columns: Column<Schedule>[] = [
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

function Run({ report }: { report: Report }) {
  const [error, setError] = useState<string>();
  const path = `reports/${encodeURIComponent(report.id)}`;
  const save = (format: string) =>
    void download(request(`${path}?format=${format}`), `${report.id}.${format}`).catch((cause: unknown) =>
      setError(messageOf(cause)),
    );
  return (
    <Panel title="Report" hint={`${report.title}, ${dateTime(report.time)} UTC`}>
      <p>
        <Badge word={report.verdict} /> <b>{report.headline}</b>
      </p>
      <div class="bar">
        <a class="button primary" href={`api/v1/${path}`} target="_blank" rel="noopener">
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
      {report.findings.map(({ kind, service, text, is_new }) => (
        <a
          class="finding plain"
          href={href(PAGE_OF[kind] ?? "explore", { q: service && matcher("service", service), files: "" })}
        >
          <Badge word={kind} />
          <span>
            <b>{service}</b> {text} {is_new && <Badge word="new" />}
          </span>
        </a>
      ))}
      {report.deliveries.length > 0 && <h3>Deliveries</h3>}
      {report.deliveries.map(({ target, status, tries, error: cause }) => (
        <div class="finding">
          <Badge word={status} />
          <span>
            {target}, {counted(tries, "try", "tries")} <span class="worse">{cause}</span>
          </span>
        </div>
      ))}
    </Panel>
  );
}

export function Reports() {
  const { schedule, id } = useParams();
  const query = new URLSearchParams({ limit: String(MOST_RUNS), ...(schedule && { schedule }) });
  const reports = useJson<Report[]>(`reports?${query.toString()}`);
  const picked = id ? reports.data?.find((report) => report.id === id) : reports.data?.[0];
  const columns: Column<Report>[] = [
    {
      title: "Time (UTC)",
      cell: (row) => (
        <a href={changed({ id: row.id })} title={ago(row.time)}>
          {dateTime(row.time)}
        </a>
      ),
    },
    { title: "Report", cell: (row) => <div class="clip">{row.title}</div> },
    { title: "Verdict", cell: (row) => <Badge word={row.verdict} /> },
    { title: "Headline", kind: "wide", cell: (row) => <span title={row.headline}>{row.headline}</span> },
  ];
  const isMissing = id && reports.data && !picked;
  return (
    <>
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
        {picked && <Run key={picked.id} report={picked} />}
      </div>
    </>
  );
}
