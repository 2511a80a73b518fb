// Shapes and text on a canvas.

export type Pen = CanvasRenderingContext2D;

export interface Rect {
  x: number;
  y: number;
  width: number;
  height: number;
}

export function contains(rect: Rect, x: number, y: number): boolean {
  return x >= rect.x && x < rect.x + rect.width && y >= rect.y && y < rect.y + rect.height;
}

export function grown({ x, y, width, height }: Rect, by: number): Rect {
  return { x: x - by, y: y - by, width: width + 2 * by, height: height + 2 * by };
}

function trace(pen: Pen, { x, y, width, height }: Rect, radius: number): void {
  pen.beginPath();
  pen.roundRect(x, y, width, height, radius);
}

export function fill(pen: Pen, rect: Rect, color: string | CanvasPattern, radius = 0): void {
  pen.fillStyle = color;
  if (radius > 0) {
    trace(pen, rect, radius);
    pen.fill();
  } else {
    pen.fillRect(rect.x, rect.y, rect.width, rect.height);
  }
}

/** The line lies inside the rectangle. */
export function outline(pen: Pen, rect: Rect, color: string, radius = 0, width = 1): void {
  pen.strokeStyle = color;
  pen.lineWidth = width;
  trace(pen, grown(rect, -width / 2), radius);
  pen.stroke();
}

const hatches = new Map<string, CanvasPattern | string>();

export function hatch(color: string): CanvasPattern | string {
  let pattern = hatches.get(color);
  if (!pattern) {
    const tile = Object.assign(document.createElement("canvas"), { width: 6, height: 6 });
    const pen = tile.getContext("2d");
    if (!pen) return color;
    pen.strokeStyle = color;
    pen.lineWidth = 1.3;
    pen.stroke(new Path2D("M-1 7L7-1M-1 1L1-1M5 7L7 5"));
    pattern = pen.createPattern(tile, "repeat") ?? color;
    hatches.set(color, pattern);
  }
  return pattern;
}

/** Writes at a left edge and a middle, cut to `room`. Returns the width that it took. */
export function write(
  pen: Pen,
  text: string,
  x: number,
  y: number,
  color: string,
  room: number,
): number {
  if (!text) return 0;
  let shown = text;
  let { width } = pen.measureText(shown);
  for (let kept = Math.floor((text.length * room) / width); width > room; kept--) {
    if (kept < 3) return 0;
    shown = `${text.slice(0, kept)}…`;
    width = pen.measureText(shown).width;
  }
  pen.fillStyle = color;
  pen.textBaseline = "middle";
  pen.fillText(shown, x, y + 0.5);
  return width;
}
