// A picture of bars in lanes, below an axis of time.

import { DAY, HOUR, MINUTE } from "../ui/format";
import type { Ink } from "../ui/theme";
import { ON_COLOR } from "./colors";
import { contains, fill, grown, hatch, outline, type Pen, type Rect, write } from "./paint";
import type { Picture } from "./surface";

export const AXIS_HEIGHT = 30;
const LANE_GAP = 5;
const TICK_STEPS = [1000, 5000, 15_000]
  .concat([1, 2, 5, 10, 15, 30].map((many) => many * MINUTE))
  .concat([1, 2, 3, 6, 12].map((many) => many * HOUR))
  .concat([1, 2, 7, 14, 30, 100, 365].map((many) => many * DAY));

export interface Bar<Item> {
  item: Item;
  from: number;
  /** Infinity if it has no end. */
  to: number;
  /** In pixels, from the top of its lane. */
  top: number;
  height: number;
  color: string;
  /** Work, a promise of work, or free room. */
  look: "solid" | "hatched" | "dashed";
  label: string;
  emphasis?: "chosen" | "faded";
}

export interface Lane<Item> {
  name: string;
  height: number;
  /** A word below its name, for a lane that is out of use. */
  trouble?: { text: string; color: string };
  /** Called only for lanes in view. Later bars lie on earlier ones. */
  bars: () => Bar<Item>[];
}

/** Times are in milliseconds. */
export interface Axis {
  from: number;
  to: number;
  /** Ticks fall on round distances from this. */
  origin: number;
  tick: (time: number) => string;
  now?: number;
}

/** The shortest round time of which no more than `fit` make up the span. */
export function tickStep(span: number, fit: number): number {
  return TICK_STEPS.find((step) => step * fit >= span) ?? span;
}

/** Its label keeps to the right of `nowX` if there is room. */
function drawBar<Item>(pen: Pen, bar: Bar<Item>, rect: Rect, nowX: number, ink: Ink): void {
  const radius = Math.min(rect.height, rect.width) >= 6 ? 3 : 0;
  const alpha = bar.emphasis === "faded" ? 0.22 : 1;
  pen.globalAlpha = alpha * { solid: 1, hatched: 0.16, dashed: 0.05 }[bar.look];
  fill(pen, rect, bar.color, radius);
  if (bar.look === "hatched") {
    pen.globalAlpha = alpha * 0.45;
    fill(pen, rect, hatch(bar.color), radius);
  }
  pen.globalAlpha = bar.look === "dashed" ? 0.7 : alpha;
  pen.setLineDash(bar.look === "dashed" ? [4, 3] : []);
  if (bar.look !== "solid") outline(pen, rect, bar.color, radius);
  pen.setLineDash([]);
  if (bar.emphasis === "chosen") outline(pen, grown(rect, 1), ink.text, radius + 1, 1.5);
  if (rect.height >= 11 && rect.width > 44) {
    const faded = bar.emphasis === "faded";
    const color = faded
      ? ink.text
      : { solid: ON_COLOR, hatched: ink.text, dashed: bar.color }[bar.look];
    pen.globalAlpha = faded ? 0.45 : 1;
    const right = rect.x + rect.width;
    const left = right - nowX > 60 ? Math.max(rect.x, nowX) : rect.x;
    write(pen, bar.label, left + 7, rect.y + rect.height / 2, color, right - left - 11);
  }
  pen.globalAlpha = 1;
}

/** `gutter` is the width for the lanes' names, and `focus` the index of a lane to bring into view. */
export function lanesPicture<Item>(
  lanes: Lane<Item>[],
  axis: Axis,
  {
    width,
    gutter,
    focus,
  }: { width: number; gutter: number; focus?: { key: string; lane: number } },
): Picture<Item> {
  let height = AXIS_HEIGHT + LANE_GAP;
  const placed = lanes.map((lane) => {
    const y = height;
    height += lane.height + LANE_GAP;
    return { lane, y };
  });
  const plot = width - gutter;
  const xOf = (time: number): number =>
    Math.round(gutter + ((time - axis.from) / (axis.to - axis.from)) * plot);

  const nowX = axis.now === undefined ? -Infinity : xOf(axis.now);

  function barsOf({ lane, y }: (typeof placed)[number]): [Bar<Item>, Rect][] {
    const shown = lane.bars().filter((bar) => bar.to > axis.from && bar.from < axis.to);
    return shown.map((bar) => {
      const x = Math.max(xOf(bar.from), gutter);
      const right = Math.min(xOf(bar.to), width + 6);
      const height = bar.height > 2.5 ? bar.height - 1 : bar.height;
      return [bar, { x, y: y + bar.top, width: Math.max(right - x - 1, 1), height }];
    });
  }

  function drawLane(pen: Pen, each: (typeof placed)[number], ink: Ink): void {
    const { lane, y } = each;
    const track = { x: gutter, y, width: plot, height: lane.height - 1 };
    pen.globalAlpha = 0.4;
    fill(pen, track, ink.idle);
    if (lane.trouble) {
      pen.globalAlpha = 0.25;
      fill(pen, track, hatch(lane.trouble.color));
    }
    pen.globalAlpha = 1;
    const middle = y + lane.height / 2;
    const lift = lane.trouble && lane.height >= 24 ? 6 : 0;
    write(pen, lane.name, 14, middle - lift, lane.trouble?.color ?? ink.muted, gutter - 20);
    if (lane.trouble && lift) write(pen, lane.trouble.text, 14, middle + 7, ink.muted, gutter - 20);
    for (const [bar, rect] of barsOf(each)) drawBar(pen, bar, rect, nowX, ink);
    if (axis.now === undefined) return;
    // The past is paler.
    pen.globalAlpha = 0.4;
    fill(pen, { ...grown(track, 1), width: nowX - gutter }, ink.surface);
    pen.globalAlpha = 1;
  }

  function drawAxis(pen: Pen, view: Rect, ink: Ink): void {
    const bottom = view.y + AXIS_HEIGHT;
    const line = (x: number, color: string, width = 1): void =>
      fill(pen, { x, y: bottom, width, height: Math.min(view.height, height - bottom) }, color);
    fill(pen, { ...view, height: AXIS_HEIGHT }, ink.surface);
    fill(pen, { ...view, y: bottom - 1, height: 1 }, ink.line);

    const step = tickStep(axis.to - axis.from, plot / 72);
    const first = axis.origin + Math.ceil((axis.from - axis.origin) / step) * step;
    for (let time = first; time < axis.to; time += step) {
      const text = axis.tick(time);
      const x = xOf(time);
      const half = pen.measureText(text).width / 2;
      pen.globalAlpha = 0.07;
      line(x, ink.text);
      pen.globalAlpha = 1;
      if (Math.abs(x - nowX) < half + 24 || x + half > width) continue;
      write(pen, text, Math.max(x - half, 4), view.y + 15, ink.muted, 200);
    }
    if (axis.now === undefined) return;
    line(nowX - 1, ink.text, 1.5);
    fill(pen, { x: nowX - 19, y: view.y + 6, width: 38, height: 18 }, ink.text, 9);
    write(pen, "now", nowX - pen.measureText("now").width / 2, view.y + 14, ink.surface, 38);
  }

  const target = focus && placed[focus.lane];
  return {
    height,
    focus: target && { key: focus.key, top: target.y, bottom: target.y + target.lane.height },
    draw(pen, view, ink) {
      pen.font = `500 11px ${ink.font}`;
      for (const each of placed) {
        if (each.y + each.lane.height > view.y && each.y < view.y + view.height) {
          drawLane(pen, each, ink);
        }
      }
      drawAxis(pen, view, ink);
    },
    itemAt(x, y, view) {
      const at = placed.find((each) => y >= each.y && y < each.y + each.lane.height);
      if (!at || y < view.y + AXIS_HEIGHT) return undefined;
      return barsOf(at).findLast(([, rect]) => contains(grown(rect, 1), x, y))?.[0].item;
    },
  };
}
