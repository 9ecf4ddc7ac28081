// The colours of frames. A comparison runs from blue to orange, which stay apart under every common colour blindness.

import { isRuntime, splitName } from "../format";
import { type Amounts, type Frame, share, type Tree } from "./tree";

export type Palette = (frame: Frame) => string;

const PACKAGE_HUES = [8, 44, 18, 26, 36, 352, 14, 40];

function hash(text: string): number {
  let value = 2166136261;
  for (let at = 0; at < text.length; at++) value = Math.imul(value ^ text.charCodeAt(at), 16777619);
  return (value >>> 8) & 0xffff;
}

function neutral(isDark: boolean): string {
  return isDark ? "hsl(220 8% 27%)" : "hsl(220 12% 88%)";
}

/** A hue for each package, and slate for the runtime's own frames. */
export function byPackage(isDark: boolean): Palette {
  return ({ name, parent }) => {
    if (!parent) return neutral(isDark);
    const shade = hash(name) % 9;
    if (isRuntime(name)) return `hsl(212 ${isDark ? 22 : 36}% ${(isDark ? 29 : 78) + shade}%)`;
    const owner = splitName(name)[0] || (/^\w+(?=::|\.)/.exec(name)?.[0] ?? name);
    const hue = PACKAGE_HUES[hash(owner) % PACKAGE_HUES.length] ?? 0;
    return `hsl(${hue + shade - 4} ${isDark ? 58 : 88}% ${(isDark ? 28 : 70) + shade}%)`;
  };
}

export interface Change {
  part: keyof Amounts;
  inShares: boolean;
}

export function changeOf(frame: Frame, { root }: Tree, { part, inShares }: Change): number {
  const [base, head] = [frame.base?.[part] ?? 0, frame[part]];
  return inShares ? share(head, root.total) - share(base, root.base?.total ?? 0) : head - base;
}

/** `strength` runs from -1, the largest fall, to 1, the largest rise. */
export function changeColour(strength: number, isDark: boolean): string {
  const size = Math.sqrt(Math.abs(strength));
  if (size < 0.02) return neutral(isDark);
  const lightness = isDark ? 26 + 14 * size : 91 - 29 * size;
  return `hsl(${strength > 0 ? 26 : 210} ${isDark ? 20 + 65 * size : 60 + 35 * size}% ${lightness}%)`;
}

export function byChange(tree: Tree, change: Change, greyNoise: boolean, isDark: boolean): Palette {
  const most = tree.frames.reduce((size, frame) => Math.max(size, Math.abs(changeOf(frame, tree, change))), 0);
  return (frame) => changeColour(greyNoise && frame.isNoise ? 0 : share(changeOf(frame, tree, change), most), isDark);
}
