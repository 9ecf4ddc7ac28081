// A titled card, and the loading, empty and error states of what it shows.

import type { ComponentChildren } from "preact";

import type { Query } from "../api";
import { type Loading, refresh } from "../load";
import { href } from "../route";
import { Prose } from "./marks";

function SqlLink({ query }: { query: Query }) {
  return (
    <a class="button quiet" href={href("sql", { sql: query.sql, where: query.where })} title="Open this view's query">
      SQL
    </a>
  );
}

interface PanelProps {
  title: string;
  hint?: ComponentChildren;
  actions?: ComponentChildren;
  /** Gives the panel a link to its query, and a sign that it is loading. */
  source?: Loading<unknown>;
  children: ComponentChildren;
}

export function Panel({ title, hint, actions, source, children }: PanelProps) {
  return (
    <section class="panel" aria-label={title} aria-busy={source?.isLoading}>
      <header>
        <h2>{title}</h2>
        <span class="hint">{hint}</span>
        {actions}
        {source?.query && <SqlLink query={source.query} />}
      </header>
      {children}
    </section>
  );
}

export function Failure({ message }: { message: string }) {
  return (
    <div class="failure" role="alert">
      <p>{message}</p>
      <button onClick={refresh}>Try again</button>
    </div>
  );
}

export function Empty({ children }: { children: ComponentChildren }) {
  return <div class="empty">{children}</div>;
}

export function Notes({ notes }: { notes: string[] | undefined }) {
  if (!notes?.length) return null;
  return (
    <ul class="notes">
      {notes.map((note) => (
        <li key={note}>
          <Prose text={note} />
        </li>
      ))}
    </ul>
  );
}

interface LoadedProps<Data> {
  from: Loading<Data>;
  /** What to say when the data is an empty list. */
  empty?: ComponentChildren;
  /** For an answer whose notes another panel already shows. */
  hideNotes?: boolean;
  children: (data: Data) => ComponentChildren;
}

export function Loaded<Data>({ from, empty, hideNotes, children }: LoadedProps<Data>) {
  const { data, error, isLoading, notes } = from;
  if (error !== undefined) return <Failure message={error} />;
  const isEmpty = Array.isArray(data) && data.length === 0;
  if (data === undefined || (isEmpty && isLoading)) {
    return (
      <div class="empty loading" role="status" aria-busy>
        Loading…
      </div>
    );
  }
  return (
    <div class={isLoading ? "stale" : undefined}>
      {isEmpty ? <Empty>{empty}</Empty> : children(data)}
      {!hideNotes && <Notes notes={notes} />}
    </div>
  );
}
