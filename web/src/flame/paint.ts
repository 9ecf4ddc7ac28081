// Draws a tree on a canvas, root at the top. The work grows with the pixels, and not with the tree.

import { clipped, shortName } from "../format";
import { themed } from "../theme";
import type { Palette } from "./colours";
import { type Frame, walk } from "./tree";

export const ROW_HEIGHT = 22;
const NARROWEST = 1.5;
const NARROWEST_LABELLED = 26;
const FONT = '12px -apple-system, "Segoe UI", Roboto, Arial, "Liberation Sans", sans-serif';

export interface Scene {
  /** The frame that fills the width. */
  focus: Frame;
  width: number;
  height: number;
  scrollTop: number;
  palette: Palette;
  /** If given, frames that fail it are faded. */
  highlight: ((name: string) => boolean) | undefined;
  selected: string | undefined;
  cursor: Frame | undefined;
}

/** The rows that have something wide enough to draw. */
export function rowCount(focus: Frame, width: number): number {
  let deepest = focus.depth;
  walk(focus, (frame) => {
    deepest = Math.max(deepest, frame.depth + Number(frame.hidden > 0));
    return (frame.width / focus.width) * width >= NARROWEST;
  });
  return deepest + 1;
}

/** `across` runs from 0 to 1. */
export function frameAt(focus: Frame, across: number, depth: number): Frame | undefined {
  const x = focus.x + across * focus.width;
  let frame: Frame | undefined = focus;
  while (frame && frame.depth > depth) frame = frame.parent;
  while (frame && frame.depth < depth)
    frame = frame.children.find((child) => child.x <= x && x < child.x + child.width);
  return frame;
}

/** The most of a name that fits: all of it, its class and method, its method, or the start of that. */
function label(context: CanvasRenderingContext2D, name: string, room: number): string {
  const short = shortName(name);
  const method = short === name ? name : short.slice(short.lastIndexOf(".") + 1);
  const widthOf = (text: string) => context.measureText(text).width;
  const whole = [name, short, method].find((text) => text.length < room && widthOf(text) <= room);
  const start = short.slice(0, room);
  return whole ?? clipped(start, Math.max(Math.floor((start.length * room) / widthOf(start)) - 1, 2));
}

export function paint(canvas: HTMLCanvasElement, scene: Scene): void {
  const { focus, width, height, scrollTop, palette, highlight, selected, cursor } = scene;
  const context = canvas.getContext("2d");
  if (!context) return;
  canvas.width = Math.round(width * devicePixelRatio);
  canvas.height = Math.round(height * devicePixelRatio);
  context.scale(devicePixelRatio, devicePixelRatio);
  Object.assign(context, { font: FONT, textBaseline: "middle", lineWidth: 2 });
  const [ink, accent, tooSmall] = [themed("flame-text"), themed("accent"), themed("series-rest")];
  const scale = width / (focus.width || 1);
  const topOf = (depth: number) => depth * ROW_HEIGHT - scrollTop;

  const box = (frame: Frame, x: number, wide: number) => {
    const y = topOf(frame.depth);
    if (y < -ROW_HEIGHT || y > height) return;
    const isFaded = highlight ? !frame.parent || !highlight(frame.name) : frame.depth < focus.depth;
    const inner = wide > 4 ? wide - 1 : wide - 0.5;
    context.globalAlpha = isFaded ? (highlight ? 0.25 : 0.5) : 1;
    context.fillStyle = palette(frame);
    context.fillRect(x, y, inner, ROW_HEIGHT - 1);
    if (wide >= NARROWEST_LABELLED) {
      context.globalAlpha = isFaded ? 0.65 : 1;
      context.fillStyle = ink;
      context.fillText(label(context, frame.name, wide - 8), x + 4, y + ROW_HEIGHT / 2, wide - 7);
    }
    if (frame === cursor || (frame.parent && frame.name === selected)) {
      context.globalAlpha = 1;
      context.strokeStyle = frame === cursor ? accent : ink;
      context.strokeRect(x + 1, y + 1, Math.max(inner - 2, 0.5), ROW_HEIGHT - 3);
    }
  };

  for (let above = focus.parent; above; above = above.parent) box(above, 0, width);
  const pending = [focus];
  for (let frame = pending.pop(); frame; frame = pending.pop()) {
    const left = (frame.x - focus.x) * scale;
    box(frame, left, frame.width * scale);
    if (topOf(frame.depth + 1) > height) continue;
    let covered = 0;
    for (const child of frame.children) {
      if (child.width * scale < NARROWEST) break;
      covered += child.width;
      pending.push(child);
    }
    // One thin band stands for the callees that are too narrow to draw, or that the server left out.
    const rest = (frame.childWidth - covered) * scale;
    if (rest >= 0.5) {
      context.globalAlpha = 0.7;
      context.fillStyle = tooSmall;
      context.fillRect(left + covered * scale, topOf(frame.depth + 1), rest, ROW_HEIGHT / 3);
    }
  }
}
