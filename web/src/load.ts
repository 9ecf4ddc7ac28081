// Hooks that load data. The last answer stays on show while the next loads, and recent ones are kept for going back.

import { useEffect, useMemo, useState } from "preact/hooks";

import { type Answer, ask, messageOf, type Query, request } from "./api";
import { Cell, useCell } from "./cell";
import { useParams } from "./route";
import type { Statement } from "./sql";

const CACHED_ANSWERS = 60;
const CACHED_MILLISECONDS = 60_000;

export interface Loading<Data> {
  /** While `isLoading`, this is the answer to the request before. */
  data: Data | undefined;
  error: string | undefined;
  isLoading: boolean;
  notes?: string[] | undefined;
  query?: Query | undefined;
}

const cache = new Map<string, { data: unknown; time: number }>();
const generation = new Cell(0);

/** Loads everything on show again. */
export function refresh(): void {
  cache.clear();
  generation.set(generation.value + 1);
}

async function cached(key: string, send: () => Promise<Response>): Promise<unknown> {
  const known = cache.get(key);
  if (known && Date.now() - known.time < CACHED_MILLISECONDS) return known.data;
  const data: unknown = await (await send()).json();
  cache.delete(key);
  cache.set(key, { data, time: Date.now() });
  for (const oldest of [...cache.keys()].slice(0, -CACHED_ANSWERS)) cache.delete(oldest);
  return data;
}

/** `name` stands for the request; with none, nothing is loaded. */
function useLoad<Data>(name: string | undefined, send: (signal: AbortSignal) => Promise<Response>): Loading<Data> {
  const key = `${useCell(generation)} ${useParams().tenant ?? ""} ${name ?? ""}`;
  const [settled, setSettled] = useState<{ key: string; data?: Data; error?: string }>();
  useEffect(() => {
    if (name === undefined) return;
    const controller = new AbortController();
    const settle = (outcome: { data?: Data; error?: string }) => {
      if (!controller.signal.aborted) setSettled({ key, ...outcome });
    };
    cached(key, () => send(controller.signal)).then(
      (data) => settle({ data: data as Data }),
      (error: unknown) => settle({ error: messageOf(error) }),
    );
    return () => controller.abort();
  }, [key]);
  if (name === undefined) return { data: undefined, error: undefined, isLoading: false };
  const isLoading = settled?.key !== key;
  return { data: settled?.data, error: isLoading ? undefined : settled.error, isLoading };
}

export function useJson<Data>(path: string): Loading<Data> {
  return useLoad(path, (signal) => request(path, { signal }));
}

/** With no body, nothing is loaded. */
export function usePosted<Data>(path: string, fields: object | undefined): Loading<Data> {
  const body = JSON.stringify(fields ?? null);
  return useLoad(fields && `${path} ${body}`, (signal) => request(path, { method: "POST", body, signal }));
}

/** All that the token may read, whichever is chosen. */
export function useTenants(): Loading<string[]> {
  return useLoad("tenants", (signal) => request("tenants", { signal }, ""));
}

export function useAnswer(sql: string | undefined, where?: string): Loading<Answer> {
  const { files } = useParams();
  const name = sql === undefined ? undefined : JSON.stringify([sql, where, files]);
  const query = { sql: sql ?? "", where };
  const loading = useLoad<Answer>(name, (signal) => ask(query, "full", files, signal));
  return { ...loading, notes: loading.data?.notes, query: sql === undefined ? undefined : query };
}

function objects<Row>({ columns, rows }: Answer): Row[] {
  // A flame graph has up to 200,000 rows, so this avoids the pairs that `Object.fromEntries` would need.
  return rows.map((row) => {
    const object: Record<string, unknown> = {};
    for (let at = 0; at < columns.length; at++) object[columns[at] ?? ""] = row[at];
    return object as Row;
  });
}

/** The rows of a query, as objects. With no query, nothing is loaded. */
export function useRows<Row>(statement: Statement<Row> | undefined, where?: string): Loading<Row[]> {
  const loading = useAnswer(statement?.text, where);
  return { ...loading, data: useMemo(() => loading.data && objects<Row>(loading.data), [loading.data]) };
}

/** Asks once, outside any component. */
export async function fetchRows<Row>(statement: Statement<Row>, files: string): Promise<Row[]> {
  return objects((await (await ask({ sql: statement.text }, "full", files)).json()) as Answer);
}
