// Small ways to show a verdict, a name, a sentence or a figure.

import type { ComponentChildren } from "preact";

import { className, shortName } from "../format";

export type Tone = "bad" | "warn" | "good" | "info" | "plain" | "unsure";

const TONES: Partial<Record<string, Tone>> = {
  deadlock: "bad",
  memory_limit: "bad",
  gc_thrash: "bad",
  error: "bad",
  failed: "bad",
  blocked: "bad",
  regression: "warn",
  change: "warn",
  leak: "warn",
  contention: "warn",
  check: "warn",
  silent: "warn",
  outlier_host: "warn",
  too_little_data: "unsure",
  improvement: "info",
  new: "info",
  clear: "good",
  delivered: "good",
  runnable: "good",
};

/** A verdict, a state or a status. With no `tone`, it has the usual colour of its word. */
export function Badge({ word, tone = TONES[word] ?? "plain" }: { word: string; tone?: Tone }) {
  return <span class={`badge ${tone}`}>{word.replaceAll("_", " ")}</span>;
}

/** A function's or a class's name. Where space is short, the package gives way first, then the class. */
export function Name({ name, isClass }: { name: string; isClass?: boolean }) {
  const rest = isClass ? className(name) : shortName(name);
  const dot = rest === name ? 0 : Math.max(rest.lastIndexOf("."), 0);
  return (
    <span class="name" title={name}>
      <span class="package">{name.slice(0, name.length - rest.length)}</span>
      <span class="owner">{rest.slice(0, dot)}</span>
      <span>{rest.slice(dot)}</span>
    </span>
  );
}

/** The server's sentences mark names and commands with backticks. */
export function Prose({ text }: { text: string | null | undefined }) {
  return <>{(text ?? "").split(/`([^`]+)`/).map((part, at) => (at % 2 === 1 ? <code>{part}</code> : part))}</>;
}

/** A figure over a bar that is `share` of the full width. */
export function Meter({ share, children }: { share: number; children: ComponentChildren }) {
  return (
    <span class="meter">
      {children}
      <i style={{ width: `${Math.min(Math.max(share, 0), 1) * 100}%` }} />
    </span>
  );
}

export function Figures({ figures }: { figures: [label: string, value: ComponentChildren][] }) {
  return (
    <dl class="figures">
      {figures.map(([label, value]) => (
        <div key={label}>
          <dt>{label}</dt>
          <dd>{value}</dd>
        </div>
      ))}
    </dl>
  );
}

export function Callout({ tone, title, children }: { tone: Tone; title: string; children?: ComponentChildren }) {
  return (
    <div class={`callout ${tone}`}>
      <strong>{title}</strong>
      <span>{children}</span>
    </div>
  );
}
