// What Compare offers and says when its data is dropped files.

import { distinct } from "../../collections";
import { Callout } from "../../components/marks";
import { Empty, Panel } from "../../components/Panel";
import { counting, hasSides, named, onSide } from "../../drops/files";
import { counted } from "../../format";
import type { DroppedFile } from "../../generated";
import { matcher } from "../../selector";
import type { Choice } from "./Side";

const TITLES = { base: "Before", head: "After" };

function withStacks(files: DroppedFile[]): DroppedFile[] {
  return counting(files).filter((file) => file.types.length > 0);
}

export function fileChoices(files: DroppedFile[]): Choice[] {
  const sides = (["base", "head"] as const).flatMap((value) => {
    const own = onSide(files, value);
    const title = `${TITLES[value]} (${counted(own.length, "file")})`;
    return own.length > 0 ? { title, key: "side", value, about: named(own, 6) } : [];
  });
  return [...sides, ...withStacks(files).map(({ name }) => ({ title: name, key: "file", value: name }))];
}

/** The sides of the list, or with none the last two files. */
export function fileSides(files: DroppedFile[]): string[] {
  if (withStacks(files).some((file) => file.side !== "neither"))
    return (["base", "head"] as const).map((side) => (onSide(files, side).length > 0 ? matcher("side", side) : ""));
  const last = withStacks(files).slice(-2);
  return last.length === 2 ? last.map((file) => matcher("file", file.name)) : [];
}

/** Whether a timeline would show when the samples were taken. */
export function areDated(files: DroppedFile[]): boolean {
  return withStacks(files).every(({ dating }) => dating !== "modified" && dating !== "guess");
}

/** For the sides that `fileSides` gives. */
export function FileCaveats({ files }: { files: DroppedFile[] }) {
  const ofDumps = (side: "base" | "head") =>
    onSide(files, side).flatMap((file) => (file.types.join() === "threads" ? file.process : []));
  const [shared] = distinct(ofDumps("base")).filter((process) => ofDumps("head").includes(process));
  if (!hasSides(files)) {
    return (
      <Callout tone="info" title="The sides are a guess">
        No file is marked as before or after, so these are the last two. Set the sides in the list of files.
      </Callout>
    );
  }
  if (withStacks(files).some((file) => file.guesses.some((guess) => guess.about === "side"))) {
    return (
      <Callout tone="warn" title="The sides are a guess">
        If they are the wrong way round, a slowdown shows as a gain.
      </Callout>
    );
  }
  return shared === undefined ? null : (
    <Callout tone="info" title="One process is on both sides">
      The dumps of {shared} are drawn, but not counted as evidence. To judge them, give each side a process of its own
      in the list of files.
    </Callout>
  );
}

export function WhyNoFileSides({ files }: { files: DroppedFile[] }) {
  const usable = withStacks(files);
  const copy = files.find((file) => file.same_as !== null && file.types.length > 0);
  const reason =
    usable.length > 1
      ? "Pick a base and a head above, or mark files as before and after in the list of files."
      : usable.length === 0
        ? "These files have no stacks. Compare takes profiles, thread dumps and heap dumps; Memory shows the classes that grow between histograms."
        : `Only ${named(usable)} has stacks${copy ? `, and ${copy.name} is the same file` : ""}. Drop another to compare it with, or pick two parts of it above.`;
  return (
    <Panel title="Pick two sides">
      <Empty>{reason}</Empty>
    </Panel>
  );
}
