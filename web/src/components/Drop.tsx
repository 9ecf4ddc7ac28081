// Files dropped on any page go to a scratch store on the server, and every page then shows that store.

import type { ComponentChildren } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";

import { messageOf, request } from "../api";
import { Cell, useCell } from "../cell";
import { distinct } from "../collections";
import { counted } from "../format";
import type { ScratchReply } from "../generated";
import { fetchRows, refresh, useRows } from "../load";
import { go, home, href, useParams } from "../route";
import { count, table } from "../sql";
import { Notes } from "./Panel";

interface Outcome {
  id: string | undefined;
  warnings: string[];
  errors: { file: string; message: string }[];
}

/** The name of the file being sent. */
const sending = new Cell<string | undefined>(undefined);
const outcome = new Cell<Outcome | undefined>(undefined);

function warningsOf(read: ScratchReply): string[] {
  const skipped = `${read.first_skipped ?? ""}: skipped ${counted(read.skipped_lines, "line")}, starting here`;
  const unknown = read.unknown_files.map((name) => `${name}: skipped, as its format is not known`);
  return [...read.warnings, ...(read.skipped_lines > 0 ? [skipped] : []), ...unknown];
}

/** The page that best explains what the files hold. */
async function firstPage(files: string): Promise<string> {
  const profiled = table("samples")
    .pick("type")
    .where((c) => `${c.type} <> 'threads'`)
    .limit(1);
  const dumped = table("dumps").pick("dump_id").limit(2);
  const [samples, [dump, another]] = await Promise.all([fetchRows(profiled, files), fetchRows(dumped, files)]);
  const params = { files, q: "", from: "", to: "" };
  if (samples.length > 0) return href("explore", params);
  if (dump && !another) return href("dump", { ...params, id: dump.dump_id });
  return href(dump ? "locks" : "memory", params);
}

/** With `into`, adds to files that were dropped before. One bad file does not stop the others. */
async function analyse(files: File[], into?: string): Promise<void> {
  if (files.length === 0 || sending.value !== undefined) return;
  const result: Outcome = { id: into, warnings: [], errors: [] };
  const { timeZone: timezone } = Intl.DateTimeFormat().resolvedOptions();
  for (const file of files.sort((a, b) => a.name.localeCompare(b.name, "en", { numeric: true }))) {
    sending.set(file.name);
    try {
      const query = new URLSearchParams({ id: result.id ?? "", name: file.name, timezone }).toString();
      const read = (await (await request(`scratch?${query}`, { method: "POST", body: file })).json()) as ScratchReply;
      result.id = read.id;
      result.warnings.push(...warningsOf(read));
    } catch (error) {
      result.errors.push({ file: file.name, message: messageOf(error) });
    }
  }
  const { id } = result;
  if (into) refresh();
  else if (id) go(await firstPage(id).catch(() => href("explore", { files: id, q: "", from: "", to: "" })));
  outcome.set(result);
  sending.set(undefined);
}

export function FileButton({ into, children }: { into?: string; children: ComponentChildren }) {
  const input = useRef<HTMLInputElement>(null);
  const onChange = () => {
    void analyse([...(input.current?.files ?? [])], into);
    if (input.current) input.current.value = "";
  };
  return (
    <>
      <button onClick={() => input.current?.click()}>{children}</button>
      <input ref={input} type="file" multiple hidden onChange={onChange} />
    </>
  );
}

export function DropZone() {
  const [isOver, setOver] = useState(false);
  const name = useCell(sending);
  useEffect(() => {
    const onDrag = (event: DragEvent) => {
      if (!event.dataTransfer?.types.includes("Files")) return;
      event.preventDefault();
      setOver(event.type === "dragover" || (event.type === "dragleave" && event.relatedTarget !== null));
      if (event.type === "drop") void analyse([...event.dataTransfer.files]);
    };
    const listening = new AbortController();
    for (const type of ["dragover", "dragleave", "drop"] as const) {
      addEventListener(type, onDrag, { capture: true, signal: listening.signal });
    }
    return () => listening.abort();
  }, []);
  if (!isOver && name === undefined) return null;
  return (
    <div class="drop" role="status" aria-busy={name !== undefined}>
      <strong>{name === undefined ? "Drop to analyse" : `Reading ${name}…`}</strong>
      <p>Thread dumps, profiles, GC logs or an archive of them. They are kept apart from the fleet's data.</p>
    </div>
  );
}

export function DroppedFiles() {
  const { files } = useParams();
  const last = useCell(outcome);
  const byFormat = table("profiles")
    .select((c) => ({ format: c.format, profiles: count() }))
    .groupBy((c) => [c.format])
    .orderBy((c) => c.format);
  const formats = useRows(files ? byFormat : undefined);
  const read = formats.data?.map(({ format, profiles }) => (profiles > 1 ? `${format} (${profiles})` : format));
  return (
    <>
      {!!last?.errors.length && (
        <div class="callout bad" role="alert">
          <strong>{last.errors.map((error) => error.file).join(", ")} could not be read.</strong>
          <Notes notes={distinct(last.errors.map((error) => error.message))} />
          <button onClick={() => outcome.set({ ...last, errors: [] })}>Dismiss</button>
        </div>
      )}
      {files && (
        <aside class="callout info" aria-label="Dropped files">
          <strong>Dropped files</strong>
          <span>
            {read && `Read as ${read.join(", ")}. They are held in the server's memory, apart from the fleet.`}
            <Notes notes={last?.id === files ? last.warnings : []} />
          </span>
          {formats.data && <FileButton into={files}>Add files…</FileButton>}
          <a class="button" href={home()}>
            Back to the fleet
          </a>
        </aside>
      )}
    </>
  );
}
