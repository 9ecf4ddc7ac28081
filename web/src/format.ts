// Numbers, times and names as people read them. Times are in UTC, as in selectors and SQL.

const NONE = "–";
const SECONDS_IN: Partial<Record<string, number>> = {
  nanoseconds: 1e-9,
  microseconds: 1e-6,
  milliseconds: 1e-3,
  seconds: 1,
};
const SPANS = [
  [86_400, "d"],
  [3600, "h"],
  [60, "min"],
  [1, "s"],
  [1e-3, "ms"],
  [1e-6, "µs"],
  [1e-9, "ns"],
] as const;
const SIZES = ["TiB", "GiB", "MiB", "KiB", "B"].map((name, position) => [1024 ** (4 - position), name] as const);

const plain = new Intl.NumberFormat("en", { maximumFractionDigits: 2 });
const rounded = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

type Maybe = number | null | undefined;

function known(show: (value: number) => string): (value: Maybe) => string {
  return (value) => (value === null || value === undefined ? NONE : show(value));
}

function scaled(value: number, units: readonly (readonly [number, string])[]): string {
  const [size, name] = units.find(([size]) => Math.abs(value) >= size) ?? units.at(-1) ?? [1, ""];
  return value === 0 ? "0" : `${rounded.format(value / size)} ${name}`;
}

export const number = known((value) => plain.format(value));
export const cores = known((value) => rounded.format(value));
export const bytes = known((value) => scaled(value, SIZES));
export const rate = known((value) => `${value === 0 ? "0 B" : scaled(value, SIZES)}/s`);
export const span = known((seconds) => scaled(seconds, SPANS));
export const percent = known((share) => {
  const size = Math.abs(share) * 100;
  if (size === 0) return "0%";
  return `${size < 0.01 ? (share * 100).toPrecision(1) : (share * 100).toFixed(size < 10 ? 2 : 1)}%`;
});

export function signed(value: number, show: (size: number) => string): string {
  return (value > 0 ? "+" : value < 0 ? "−" : "") + show(Math.abs(value));
}

export function gain(value: number | null, show: (size: number) => string): string {
  return value === null ? NONE : signed(value, show);
}

/** A difference between two shares, in percentage points. */
export function points(change: number): string {
  return signed(change, percent).replace("%", " pp");
}

/** Short, for a column or an axis whose unit is said elsewhere. */
export function amount(value: number, unit: string): string {
  const seconds = SECONDS_IN[unit];
  if (seconds) return span(value * seconds);
  return unit === "bytes" ? bytes(value) : Math.abs(value) < 10_000 ? number(value) : compact.format(value);
}

export function amountWithUnit(value: number, unit: string): string {
  return SECONDS_IN[unit] || unit === "bytes" ? amount(value, unit) : `${number(value)} ${unit}`;
}

export function counted(count: number, one: string, many = `${one}s`): string {
  return `${number(count)} ${count === 1 ? one : many}`;
}

export function seconds(time: string): number {
  return Date.parse(time) / 1000;
}

export function iso(epochSeconds: number): string {
  return new Date(epochSeconds * 1000).toISOString().replace(".000", "");
}

/** The microsecond after one of the server's times. Ranges are half-open, so this ends one that includes `time`. */
export function justAfter(time: string): string {
  const fraction = /\.(\d{1,6})/.exec(time)?.[1] ?? "";
  const micros = Number(fraction.padEnd(6, "0")) + 1;
  const whole = iso(Math.floor(seconds(time)) + Math.floor(micros / 1e6));
  return whole.replace("Z", `.${String(micros % 1e6).padStart(6, "0")}Z`);
}

export function dateTime(time: string): string {
  return Number.isNaN(seconds(time)) ? time : iso(seconds(time)).slice(0, 19).replace("T", " ");
}

export function ago(time: string): string {
  const past = Date.now() / 1000 - seconds(time);
  const [size, name] = SPANS.find(([size]) => Math.abs(past) >= size) ?? [1, "s"];
  const length = `${Math.floor(Math.abs(past) / size)}\u00a0${name}`;
  return Math.abs(past) < 60 ? "just now" : past > 0 ? `${length} ago` : `in ${length}`;
}

/** `com.shop.Cart.add` as `com.shop.` and `Cart.add`. A name of another shape is all in the second part. */
export function splitName(name: string): [string, string] {
  const prefix = /^(?:[\w$-]+[./])+(?=[\w$]+\.(?:[\w$<>]+|\(\*\w+\)\.\w+)$)/.exec(name.slice(0, 500))?.[0] ?? "";
  return [prefix, name.slice(prefix.length)];
}

export function shortName(name: string): string {
  return splitName(name)[1];
}

export function isRuntime(name: string): boolean {
  return /^(java|javax|jdk|sun|kotlin|scala|runtime|System|Microsoft|std|core|node)[.:/]|^\[/.test(name);
}

export function className(name: string): string {
  return /^[\w$.]+$/.test(name) ? name.slice(name.lastIndexOf(".") + 1) : name;
}

export function clipped(text: string, length: number): string {
  return text.length > length ? `${text.slice(0, length - 1)}…` : text;
}

/** For the names of threads, which differ at their ends. */
export function clippedWithin(text: string, length: number): string {
  const start = Math.floor((length - 1) / 2);
  return text.length > length ? `${text.slice(0, start)}…${text.slice(start + 1 - length)}` : text;
}

/** What files and uploads with no service are stored under. */
export const NO_SERVICE = "default";

export function processName(row: { service?: string; host: string; instance: string }): string {
  return [row.service === NO_SERVICE ? "" : row.service, row.host, row.instance].filter(Boolean).join(" · ");
}

/** For a name that the server has written, as `shop/web-1`. */
export function withoutNoService(process: string): string {
  return process === NO_SERVICE
    ? "The process"
    : process.replace(`${NO_SERVICE}/`, (start, at) => (at === 0 ? "" : start));
}
