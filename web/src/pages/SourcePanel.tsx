// A function's source with its samples by line. With a base, also the commits between the sides, the likeliest first.

import { largest } from "../collections";
import { Badge, Name } from "../components/marks";
import { Loaded, Panel } from "../components/Panel";
import { FunctionLink } from "../components/ranking";
import { type Column, Table } from "../components/Table";
import { counted, dateTime, percent } from "../format";
import type { RankedCommit, SourceLine, Trace } from "../generated";
import { usePosted } from "../load";
import { useParams } from "../route";

const SIGNS = { same: "", added: "+", removed: "−", unplaced: "?" };
const SHARES = [
  ["base_self_share", "Base self"],
  ["base_total_share", "Base total"],
  ["self_share", "Self"],
  ["total_share", "Total"],
] as const;

const short = (hash: string) => hash.slice(0, 9);

const COMMIT_COLUMNS: Column<RankedCommit>[] = [
  { title: "Commit", cell: (row) => <code title={row.hash}>{short(row.hash)}</code> },
  { title: "Subject", kind: "prose", cell: (row) => <b>{row.subject}</b> },
  { title: "Author", cell: (row) => row.author },
  { title: "Date", cell: (row) => dateTime(row.date) },
  { title: "Touched", cell: (row) => <Badge word={row.touched} tone="plain" /> },
  { title: "Why", kind: "prose", cell: (row) => row.reason },
];

function Commits({ commits, searched }: { commits: RankedCommit[]; searched: number }) {
  const among = `Of ${counted(searched, "commit")} between the releases`;
  if (commits.length === 0)
    return <p>{among}, none changes this function, its callers, or a callee or library that costs more.</p>;
  return (
    <div class="commits" role="group" aria-label="Commits">
      <p class="hint">{among}, the likeliest first.</p>
      <Table rows={commits} columns={COMMIT_COLUMNS} pageSize={5} />
    </div>
  );
}

function Listing({ lines }: { lines: SourceLine[] }) {
  const shares = SHARES.filter(([key]) => lines.some((line) => line[key]));
  const most = largest(lines, (line) => Math.max(line.total_share ?? 0, line.base_total_share ?? 0));
  const figure = (share: number | null) =>
    share ? <td style={{ "--heat": `${Math.round((55 * share) / most)}%` }}>{percent(share)}</td> : <td />;
  return (
    <div class="listing" role="group" aria-label="Lines" tabIndex={0}>
      <table>
        <thead>
          <tr>
            {shares.map(([, title]) => (
              <th>{title}</th>
            ))}
            <th>Line</th>
            <th aria-label="Change" />
            <th aria-label="Source" />
          </tr>
        </thead>
        <tbody>
          {lines.map((line) => (
            <tr class={line.change}>
              {shares.map(([key]) => figure(line[key]))}
              <td class="hint">{line.line ?? line.base_line}</td>
              <td>{SIGNS[line.change]}</td>
              <td class="code" title={line.callee ? `Calls ${line.callee}` : undefined}>
                {line.change === "unplaced" && line.callee ? <FunctionLink name={line.callee} /> : line.text}
              </td>
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}

function place({ file, head_release, head_commit, base_release, base_commit }: Trace): string {
  const side = (release: string | null, commit: string | null) => commit && `${release ?? ""} (${short(commit)})`;
  const sides = [side(head_release, head_commit), side(base_release, base_commit)].filter(Boolean).join(" against ");
  return [file, sides].filter(Boolean).join(", ");
}

interface Props {
  name: string;
  base?: string;
  head: string;
  /** For a page that shows the lines already. */
  needsRepository?: boolean;
}

/** Shows nothing where there is neither a repository nor a line. Dropped files are no service's, and have no source. */
export function SourcePanel({ name, base, head, needsRepository }: Props) {
  const { files } = useParams();
  const loading = usePosted<Trace>("source", files ? undefined : { function: name, base, head });
  const { data, error } = loading;
  if (error === undefined && (!data || (!data.has_repository && (needsRepository || data.lines.length === 0))))
    return null;
  const hint = (
    <>
      <Name name={data?.function ?? name} /> {data && place(data)}
    </>
  );
  return (
    <Panel title="Source" hint={hint} source={loading}>
      <Loaded from={{ ...loading, notes: data?.notes }}>
        {(trace) => (
          <>
            {trace.error && <p class="worse">{trace.error}</p>}
            {trace.commits_searched !== null && <Commits commits={trace.commits} searched={trace.commits_searched} />}
            {trace.lines.length > 0 && <Listing lines={trace.lines} />}
            {!trace.has_repository && (
              <p class="hint">
                Start the server with <code>--repo</code> to see the source beside these lines.
              </p>
            )}
          </>
        )}
      </Loaded>
    </Panel>
  );
}
