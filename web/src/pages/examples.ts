// What the SQL page offers to start from.

export const EXAMPLES = [
  ["Widest plateaus", "SELECT name, self, self_share, total_share\nFROM top('')\nLIMIT 20"],
  ["What needs attention", "SELECT kind, status, urgency, service, text, advice\nFROM findings('')"],
  [
    "CPU by service and release",
    "SELECT service, release, unit, sum(value) AS total\nFROM samples\nWHERE type = 'cpu'\nGROUP BY service, release, unit\nORDER BY total DESC",
  ],
  ["Cores by library", "SELECT name, cores, share, owner, reason\nFROM cost('', 'library')\nLIMIT 20"],
  ["Busiest hosts", "SELECT name AS host, self, self_share\nFROM top('', 'host')\nLIMIT 20"],
  ["Releases", "SELECT service, release, previous, first_seen, hosts\nFROM releases('')"],
  ["Contended locks", "SELECT lock_class, holder_site, waits, max_waiters\nFROM contention('')"],
  [
    "Threads on a deadlock",
    "SELECT time, service, host, thread, waits_for, lock_class\nFROM lock_chains('')\nWHERE kind = 'deadlock'\nORDER BY time DESC",
  ],
  [
    "Leaking processes",
    "SELECT process, slope_bytes_per_s, seconds_to_limit, growing_class\nFROM memory('')\nWHERE verdict = 'leak'",
  ],
  [
    "What has been received",
    "SELECT service, format, count(*) AS profiles, max(time) AS newest\nFROM profiles\nGROUP BY service, format\nORDER BY newest DESC",
  ],
] as const;

/** `top(selector [, by])` as `top(selector)`. */
export function required(usage: string): string {
  return usage.replace(/ \[.*\]/, "");
}

/** The function called on everything. */
export function trial(usage: string): string {
  return required(usage).replace(/\w+(?=[,)])/g, "''");
}
