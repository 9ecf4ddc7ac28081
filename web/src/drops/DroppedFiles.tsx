// The files that the pages are about: one line while all is well, and the whole list while something is a guess.

import { useState } from "preact/hooks";

import { messageOf } from "../api";
import { useCell } from "../cell";
import { distinct, sum } from "../collections";
import { Badge } from "../components/marks";
import { counted } from "../format";
import type { DroppedFile } from "../generated";
import { home, useParams } from "../route";
import { FileButton } from "./FileButton";
import {
  addressOf,
  type Change,
  correct,
  counting,
  hasSides,
  named,
  onSide,
  stateSides,
  useDroppedFiles,
} from "./files";
import { FileTable } from "./FileTable";
import { added, analyseApart } from "./send";

const MOST_REFUSALS_TOLD = 3;

/** A folder or an archive often has other files too, but one that was dropped by itself was meant to be read. */
function isRefused({ refusal, unknown, name }: DroppedFile): boolean {
  return refusal !== null && !(unknown && name.includes("/"));
}

function Summary({ id, files }: { id: string; files: DroppedFile[] }) {
  const read = counting(files);
  const processes = distinct(read.map((file) => file.process)).length;
  const [base, head] = [onSide(files, "base"), onSide(files, "head")].map((side) => named(side, 1));
  const warnings = sum(files, (file) => file.warnings.length);
  const skipped = files.filter((file) => file.refusal !== null && !isRefused(file)).length;
  return (
    <span class="summary">
      {hasSides(files) ? (
        <a href={addressOf(id, ["compare"])}>{base === head ? base : `${base ?? ""} → ${head ?? ""}`}</a>
      ) : (
        named(read, 2) || "None that can be read"
      )}
      {read.length > 1 && <span class="hint"> · {counted(processes, "process", "processes")} </span>}{" "}
      {files.some((file) => file.guesses.length > 0) && <Badge word="partly a guess" tone="unsure" />}{" "}
      {warnings > 0 && <Badge word={counted(warnings, "warning")} tone="warn" />}{" "}
      {skipped > 0 && <Badge word={`${skipped} in no known format`} tone="plain" />}
    </span>
  );
}

/** What the user must know even while the list is closed. */
function Remarks({ id, files }: { id: string; files: DroppedFile[] }) {
  const last = useCell(added);
  const refused = files.filter(isRefused);
  const copies = files.filter((file) => file.same_as !== null);
  const fresh = last?.id === id ? files.filter((file) => last.rows.some((row) => row.number === file.number)) : [];
  return (
    <>
      {refused.length > 0 && (
        <div class="refusal" role="alert">
          {refused.slice(0, MOST_REFUSALS_TOLD).map(({ name, time, refusal }) => (
            <p>
              <b>{name}</b> {time === null ? "was not read" : "was read only in part"}: {refusal}
            </p>
          ))}
          {refused.length > MOST_REFUSALS_TOLD && <p>{refused.length - MOST_REFUSALS_TOLD} more are in the list.</p>}
        </div>
      )}
      {copies.length > 0 && (
        <p role="status">
          {copies.length === 1
            ? `${named(copies)} is the same as ${copies[0]?.same_as ?? ""}, so it counts once.`
            : `${named(copies)} are the same as other files, and each of those counts once.`}
        </p>
      )}
      {counting(fresh).length > 0 && (
        <p role="status">
          {named(counting(fresh))} joined the {counted(files.length - fresh.length, "file")} that you dropped before.{" "}
          {fresh.length === last?.rows.length && (
            <button class="undo" onClick={analyseApart}>
              Analyse apart instead
            </button>
          )}
        </p>
      )}
    </>
  );
}

function List({ id }: { id: string }) {
  const { data: files, error, isLoading } = useDroppedFiles(id);
  const [choice, setChoice] = useState<{ isOpen: boolean; seen: string[] }>({ isOpen: false, seen: [] });
  const [saving, setSaving] = useState<{ isBusy?: boolean; error?: string }>({});
  const guesses = distinct((files ?? []).flatMap((file) => file.guesses.map((guess) => guess.reason)));
  const isOpen = !!files && (choice.isOpen || guesses.some((guess) => !choice.seen.includes(guess)));
  const save = (changes: Change[], staysOpen: boolean) => {
    setChoice({ isOpen: staysOpen, seen: [] });
    setSaving({ isBusy: true });
    correct(id, changes).then(
      () => setSaving({}),
      (cause: unknown) => setSaving({ error: messageOf(cause) }),
    );
  };
  const problem = saving.error ?? error;
  return (
    <aside class="dropped" aria-label="Dropped files" aria-busy={isLoading || !!saving.isBusy}>
      <header>
        <strong>{files ? counted(files.length, "dropped file") : "Dropped files"}</strong>
        {files ? <Summary id={id} files={files} /> : <span class="summary" />}
        {files && (
          <button aria-expanded={isOpen} onClick={() => setChoice({ isOpen: !isOpen, seen: guesses })}>
            {isOpen ? "Close the list" : "List and correct"}
          </button>
        )}
        <a class="button quiet" href={home()}>
          Back to the fleet
        </a>
      </header>
      {files && <Remarks id={id} files={files} />}
      {problem !== undefined && (
        <p class="refusal" role="alert">
          {problem}
        </p>
      )}
      {isOpen && (
        <>
          {guesses.map((guess) => (
            <p class="guess">{guess}</p>
          ))}
          <FileTable files={files} onChange={(change) => save([change], true)} />
          <footer>
            {files.some((file) => file.guesses.some((guess) => guess.about === "side")) && (
              <button onClick={() => save(stateSides(files, false), choice.isOpen)}>The sides are right</button>
            )}
            {files.some((file) => file.side === "base") && hasSides(files) && (
              <button onClick={() => save(stateSides(files, true), choice.isOpen)}>Swap before and after</button>
            )}
            <FileButton>Add files…</FileButton>
            <FileButton folder>Add a folder…</FileButton>
            <span class="hint">
              Files of one process have one name for it. Everyone with this link sees your corrections.
            </span>
          </footer>
        </>
      )}
    </aside>
  );
}

export function DroppedFiles() {
  const { files, tenant } = useParams();
  return files ? <List key={`${tenant ?? ""} ${files}`} id={files} /> : null;
}
