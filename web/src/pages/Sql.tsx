// An editor with completion, the answer as a table, and the schema to pick from.

import { useEffect, useRef, useState } from "preact/hooks";

import { type Answer, ask, download, messageOf } from "../api";
import { Empty, Loaded, Panel } from "../components/Panel";
import { SelectorInput } from "../components/SelectorInput";
import { type Column, Table } from "../components/Table";
import { counted } from "../format";
import { FUNCTIONS, TABLES } from "../generated";
import { refresh, useAnswer } from "../load";
import { changed, route, update, useParams } from "../route";
import type { Editor } from "./editor";
import { EXAMPLES, trial } from "./examples";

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

function Reference() {
  return (
    <Panel title="Start from">
      <div class="reference">
        {EXAMPLES.map(([title, sql]) => (
          <a href={changed({ sql })}>{title}</a>
        ))}
        <h3>Tables</h3>
        {TABLES.map(({ name, columns }) => (
          <details>
            <summary class="code">{name}</summary>
            <p class="hint code">{columns.join(", ")}</p>
            <a href={changed({ sql: `SELECT *\nFROM ${name}\nLIMIT 100` })}>See 100 rows</a>
          </details>
        ))}
        <h3>Table functions</h3>
        {FUNCTIONS.map(({ usage }) => (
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
  const host = useRef<HTMLDivElement>(null);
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
    import("./editor.js").then(({ createEditor }) => {
      if (host.current) setEditor((created = createEditor(host.current, () => run(created?.text() ?? ""))));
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
      <Reference />
    </div>
  );
}
