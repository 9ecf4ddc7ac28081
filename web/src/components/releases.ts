// Releases, as the pages that mark or compare them need them.

import { grouped } from "../collections";
import { seconds } from "../format";
import { type Loading, useRows } from "../load";
import { href } from "../route";
import { ALL_TIME } from "../scope";
import { call, matcher, without } from "../selector";

export interface Release {
  service: string;
  release: string;
  previous: string | null;
  first_seen: string;
  hosts: number;
}

/** Oldest first. The start of the time range is ignored, as it would pass for the start of a release. */
export function useReleases(selector: string): Loading<Release[]> {
  const source = call("releases", without(selector, "from", "release"));
  return useRows(`SELECT service, release, previous, first_seen, hosts FROM ${source}
WHERE release <> '' ORDER BY first_seen, service`);
}

export function releaseMarks(releases: Release[] | undefined): { time: number; label: string }[] {
  const byTime = grouped(releases ?? [], (each) => `${each.first_seen} ${each.release}`);
  return [...byTime.values()].map(([first]) => ({ time: seconds(first.first_seen), label: first.release }));
}

export function comparisonOf({ service, release, previous }: Release): string {
  const [base, head] = [previous ?? "", release].map((name) => matcher("release", name));
  return href("compare", { q: matcher("service", service), base, head, from: ALL_TIME, to: "" });
}
