// Releases, as the pages that mark or compare them need them.

import { grouped, largest } from "../collections";
import { seconds } from "../format";
import { type ReleaseRow, ROLLED_BACK_AFTER_SECONDS } from "../generated";
import { type Loading, useRows } from "../load";
import { href } from "../route";
import { ALL_TIME } from "../scope";
import { matcher, without } from "../selector";
import { call } from "../sql";

/** Oldest first. The start of the time range is ignored, as it would pass for the start of a release. */
export function useReleases(selector: string): Loading<ReleaseRow[]> {
  const all = call("releases", without(selector, "from", "release"));
  return useRows(all.where((c) => `${c.release} <> ''`).orderBy((c) => `${c.first_seen}, ${c.service}`));
}

/** Of one service's releases, oldest first, the newest that was not rolled back. */
export function currentRelease(releases: ReleaseRow[]): ReleaseRow | undefined {
  const end = largest(releases, (release) => seconds(release.last_seen));
  return releases.findLast((release) => end - seconds(release.last_seen) <= ROLLED_BACK_AFTER_SECONDS);
}

export function releaseMarks(releases: ReleaseRow[] | undefined): { time: number; label: string }[] {
  const byTime = grouped(releases ?? [], (each) => `${each.first_seen} ${each.release}`);
  return [...byTime.values()].map(([first]) => ({ time: seconds(first.first_seen), label: first.release }));
}

export function comparisonOf({ service, release, previous }: ReleaseRow): string {
  const [base, head] = [previous ?? "", release].map((name) => matcher("release", name));
  return href("compare", { q: matcher("service", service), base, head, from: ALL_TIME, to: "" });
}
