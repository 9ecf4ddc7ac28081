// An editor with completion, the answer as a table, and the schema to pick from.

import { useEffect, useMemo, useRef, useState } from "preact/hooks";

import { type Answer, ask, download, messageOf } from "../api";
import { grouped } from "../collections";
import { Empty, Loaded, Panel } from "../components/Panel";
import { SelectorInput } from "../components/SelectorInput";
import { type Column, Table } from "../components/Table";
import { counted } from "../format";
import { refresh, useAnswer, useRows } from "../load";
import { changed, route, update, useParams } from "../route";
import type { Editor, Schema } from "./editor";
import { EXAMPLES, FUNCTIONS, trial } from "./examples";

const COLUMNS = `SELECT table_name, column_name FROM information_schema.columns
WHERE table_schema <> 'information_schema' ORDER BY table_name, ordinal_position`;

const functionColumns = new Map<string, string[]>();

/** A failure only leaves completion without these columns. */
async function columnsOfFunction(name: string): Promise<string[]> {
  const usage = FUNCTIONS.find((each) => each.startsWith(`${name}(`));
  if (usage && !functionColumns.has(name)) {
    const response = await ask({ sql: `SELECT * FROM ${trial(usage)} LIMIT 0` }, "full").catch(() => undefined);
    if (response) functionColumns.set(name, ((await response.json()) as Answer).columns);
  }
  return functionColumns.get(name) ?? [];
}

function Value({ value }: { value: unknown }) {
  if (value === null) return <span class="hint">NULL</span>;
  const text = typeof value === "string" ? value : JSON.stringify(value);
  const shown =
    typeof value === "number" && !Number.isInteger(value)
      ? Number(value.toPrecision(Math.abs(value) < 1 ? 6 : 15))
      : text;
  return (
    <div class="value" title={text}>
      {shown}
    </div>
  );
}

function Result({ answer: { columns, rows } }: { answer: Answer }) {
  const described = columns.map((title, at): Column<unknown[]> => {
    const isNumber = typeof rows.find((row) => row[at] !== null)?.[at] === "number";
    return { title, cell: (row) => <Value value={row[at]} />, ...(isNumber && { kind: "number" }) };
  });
  return rows.length > 0 ? <Table rows={rows} columns={described} pageSize={100} /> : <Empty>No rows.</Empty>;
}

function Reference({ tables }: { tables: Map<string, string[]> }) {
  return (
    <Panel title="Start from">
      <div class="reference">
        {EXAMPLES.map(([title, sql]) => (
          <a href={changed({ sql })}>{title}</a>
        ))}
        <h3>Tables</h3>
        {[...tables].map(([name, columns]) => (
          <details>
            <summary class="code">{name}</summary>
            <p class="hint code">{columns.join(", ")}</p>
            <a href={changed({ sql: `SELECT *\nFROM ${name}\nLIMIT 100` })}>See 100 rows</a>
          </details>
        ))}
        <h3>Table functions</h3>
        {FUNCTIONS.map((usage) => (
          <a class="code plain" href={changed({ sql: `SELECT *\nFROM ${trial(usage)}\nLIMIT 100` })}>
            {usage}
          </a>
        ))}
      </div>
    </Panel>
  );
}

export function Sql() {
  const { sql = EXAMPLES[0][1], where = "", files } = useParams();
  const answer = useAnswer(sql, where);
  const listed = useRows<{ table_name: string; column_name: string }>(COLUMNS).data;
  const tables = useMemo(() => {
    const byTable = [...grouped(listed ?? [], (row) => row.table_name)];
    return new Map(byTable.map(([name, rows]) => [name, rows.map((row) => row.column_name)]));
  }, [listed]);
  const [host, schema] = [useRef<HTMLDivElement>(null), useRef(tables)];
  schema.current = tables;
  const [editor, setEditor] = useState<Editor>();
  const [error, setError] = useState<string>();
  const fail = (cause: unknown) => setError(messageOf(cause));

  const run = (text: string) => {
    setError(undefined);
    if (text === route.value.params.sql) refresh();
    else update({ sql: text });
  };
  useEffect(() => {
    let created: Editor | undefined;
    const describe = (): Schema => ({
      tables: [...schema.current.keys()],
      functions: FUNCTIONS,
      columns: async (name) => schema.current.get(name) ?? columnsOfFunction(name),
    });
    import("./editor.js").then(({ createEditor }) => {
      if (host.current) setEditor((created = createEditor(host.current, describe, () => run(created?.text() ?? ""))));
    }, fail);
    return () => created?.destroy();
  }, []);
  useEffect(() => editor?.setText(sql), [editor, sql]);

  const save = () => void download(ask({ sql, where }, "csv", files), "tepui.csv").catch(fail);
  const csv = (
    <button disabled={!answer.data} onClick={save}>
      Download CSV
    </button>
  );
  return (
    <div class="split sql">
      <div class="stack">
        <section class="panel" aria-label="Query">
          <div ref={host} class="editor" aria-busy={!editor && !error} />
          <div class="bar">
            <button class="primary" title="Ctrl or ⌘ and Enter" onClick={() => run(editor?.text() ?? sql)}>
              Run
            </button>
            <SelectorInput
              label="Narrow every table"
              placeholder="Narrow every table, as in service=checkout, from=-1h"
              value={where}
              onChange={(text) => update({ where: text, sql: editor?.text() ?? sql })}
            />
            <span class="hint">Ctrl+Enter runs. Ctrl+Space completes.</span>
          </div>
          {error && (
            <p class="worse" role="alert">
              {error}
            </p>
          )}
        </section>
        <Panel
          title="Result"
          hint={answer.data && counted(answer.data.rows.length, "row")}
          actions={csv}
          source={{ ...answer, query: undefined }}
        >
          <Loaded from={answer}>{(data) => <Result answer={data} />}</Loaded>
        </Panel>
      </div>
      <Reference tables={tables} />
    </div>
  );
}
