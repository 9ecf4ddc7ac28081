// A row for each dropped file, in which its time, process and side can be corrected.

import { useId, useState } from "preact/hooks";

import { distinct } from "../collections";
import { Select, useDraft } from "../components/controls";
import { Badge } from "../components/marks";
import { More } from "../components/Table";
import { counted, dateTime } from "../format";
import type { DroppedFile, FileGuess } from "../generated";
import { href } from "../route";
import { type Change, counting } from "./files";

const FIRST_ROWS = 25;
const DATINGS: Record<NonNullable<DroppedFile["dating"]>, string> = {
  user: "as you set it",
  content: "from its content",
  name: "from its name",
  modified: "when it was modified",
  guess: "only its order is used",
};
const SIDES = [
  ["neither", "No side"],
  ["base", "Before"],
  ["head", "After"],
] as const;

interface EntryProps {
  label: string;
  value: string;
  placeholder?: string;
  /** The id of a list of suggestions. */
  list?: string;
  onChange: (value: string) => void;
}

function Entry({ label, value, placeholder, list, onChange }: EntryProps) {
  const [draft, setDraft] = useDraft(value);
  return (
    <input
      type="text"
      list={list ?? ""}
      placeholder={placeholder}
      aria-label={label}
      title={draft}
      spellcheck={false}
      value={draft}
      onInput={(event) => setDraft(event.currentTarget.value)}
      onChange={(event) => onChange(event.currentTarget.value)}
    />
  );
}

function About({ file }: { file: DroppedFile }) {
  const { name, formats, dumps, dump_id, types, same_as, refusal, unknown, warnings } = file;
  const isOneDump = dumps === 1 && dump_id !== null && same_as === null && types.length > 0;
  return (
    <>
      {isOneDump ? <a href={href("dump", { id: dump_id })}>{name}</a> : <b>{name}</b>}{" "}
      <span class="hint">{[...formats, ...(dumps > 1 ? [counted(dumps, "dump")] : [])].join(", ")}</span>
      {same_as !== null && <div class="worse">The same as {same_as}, so it counts once.</div>}
      {refusal !== null && <div class={unknown ? "hint" : "refusal"}>{refusal}</div>}
      {warnings.map((warning) => (
        <div class="worse">{warning}</div>
      ))}
    </>
  );
}

function Row({ file, list, onChange }: { file: DroppedFile; list: string; onChange: (change: Change) => void }) {
  const { number, name, time, dating, process, side, types, guesses, corrected } = file;
  const mark = (aspect: FileGuess["about"]) =>
    corrected.includes(aspect) ? (
      <button
        class="undo"
        aria-label={`Undo the ${aspect} of ${name}`}
        onClick={() => onChange({ number, [aspect]: "" })}
      >
        Undo
      </button>
    ) : (
      guesses.some((guess) => guess.about === aspect) && <Badge word="a guess" tone="unsure" />
    );
  const sides = (
    <Select label={`Side of ${name}`} value={side} options={SIDES} onChange={(side) => onChange({ number, side })} />
  );
  return (
    <tr>
      <th scope="row" colSpan={time === null ? 4 : 1}>
        <About file={file} />
      </th>
      {time !== null && dating !== null && (
        <>
          <td data-title="Time (UTC)">
            <div>
              <Entry
                label={`Time of ${name}`}
                value={dating === "guess" ? "" : dateTime(time)}
                placeholder="not known"
                onChange={(time) => onChange({ number, time })}
              />
              <span class="hint">{DATINGS[dating]}</span> {mark("time")}
            </div>
          </td>
          <td data-title="Process">
            <div>
              <Entry
                label={`Process of ${name}`}
                value={process}
                list={list}
                onChange={(process) => onChange({ number, process })}
              />
              {mark("process")}
            </div>
          </td>
          <td data-title="Side">
            <div>
              {side === "both" ? "Both" : types.length > 0 ? sides : <span class="hint">no stacks to compare</span>}
              {mark("side")}
            </div>
          </td>
        </>
      )}
      <td class="remove">
        <button class="quiet" aria-label={`Remove ${name}`} onClick={() => onChange({ number, remove: true })}>
          Remove
        </button>
      </td>
    </tr>
  );
}

/** Refusals first, since they need a look; then oldest first; then what is in no known format. */
function inOrder(files: DroppedFile[]): DroppedFile[] {
  const part = (file: DroppedFile) => (file.time !== null ? 1 : file.unknown ? 2 : 0);
  return files.toSorted((a, b) => part(a) - part(b) || a.rank - b.rank);
}

export function FileTable({ files, onChange }: { files: DroppedFile[]; onChange: (change: Change) => void }) {
  const [shown, setShown] = useState(FIRST_ROWS);
  const list = useId();
  return (
    <div class="file-table">
      <table>
        <thead>
          <tr>
            {["File", "Time (UTC)", "Process", "Side"].map((title) => (
              <th scope="col">{title}</th>
            ))}
            <td />
          </tr>
        </thead>
        <tbody>
          {inOrder(files)
            .slice(0, shown)
            .map((file) => (
              <Row key={file.number} file={file} list={list} onChange={onChange} />
            ))}
        </tbody>
      </table>
      <More left={files.length - shown} onClick={() => setShown(shown * 4)} />
      <datalist id={list}>
        {distinct(counting(files).map((file) => file.process)).map((process) => (
          <option value={process} />
        ))}
      </datalist>
    </div>
  );
}
