import type { ComponentChildren } from "preact";

const GAP = 14;

/** Floats beside a point of the window, on the side that has more room. */
export function Tooltip({ x, y, children }: { x: number; y: number; children: ComponentChildren }) {
  const across = x < innerWidth / 2 ? { left: `${x + GAP}px` } : { right: `${innerWidth - x + GAP}px` };
  const down = y < innerHeight * 0.7 ? { top: `${y + GAP}px` } : { bottom: `${innerHeight - y + GAP}px` };
  return (
    <div class="tooltip" role="tooltip" style={{ ...across, ...down }}>
      {children}
    </div>
  );
}
