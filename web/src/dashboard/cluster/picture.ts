// Draws the map: a square for each GPU, or a bar for a node that has only CPUs.

import type { Booking } from "../../api/types";
import { ON_COLOR } from "../../charts/colors";
import {
  contains,
  fill,
  grown,
  hatch,
  outline,
  type Pen,
  type Rect,
  write,
} from "../../charts/paint";
import type { Picture } from "../../charts/surface";
import { type Host, shareOf, shortName, useOfGpus } from "../../live/hosts";
import { number, sum } from "../../ui/format";
import type { Ink } from "../../ui/theme";
import { bookingName, nodeTone } from "../parts/labels";
import { BOX_PADDING, GPUS_PER_ROW, type Layout, type Scale, type Slot } from "./layout";

export interface Spot {
  host: Host;
  /** Unset beside the squares, and on a node without GPUs. */
  device?: number;
  booking?: Booking;
}

export interface Look {
  color: (booking: Booking) => string;
  /** If set, other work is faded. */
  stressed?: (booking: Booking) => boolean;
  chosenNode?: string;
  /** Whose first node is brought into view, unless one is chosen. */
  chosenJob?: Booking;
  choose: (host: Host) => void;
}

interface Patch {
  rect: Rect;
  booking?: Booking;
}

function square(slot: Slot, device: number, { cell, cellGap }: Scale): Rect {
  const x = slot.x + (device % GPUS_PER_ROW) * (cell + cellGap);
  const y = slot.y + Math.floor(device / GPUS_PER_ROW) * (cell + cellGap);
  return { x, y, width: cell, height: cell };
}

/** With its name. */
function extent({ x, y, width, height, nameWidth }: Slot): Rect {
  return { x: x - nameWidth, y, width: width + nameWidth, height };
}

/** The parts of a node that work holds. Work without GPUs shows only on a node without them. */
function patches(slot: Slot, scale: Scale): Patch[] {
  const { node, running, foreign } = slot.host;
  if (node.gpus.length === 0) {
    let { x } = slot;
    return running.map(({ booking, seat }) => {
      const share = (seat.cpu / (node.capacity.cpu || 1)) * slot.width;
      const width = Math.min(share, slot.x + slot.width - x);
      x += width;
      return { booking, rect: { x: x - width, y: slot.y, width, height: slot.height } };
    });
  }
  const filled: number[] = [];
  const all: Patch[] = [];
  const patch = (device: number, share: number, booking?: Booking): void => {
    const rect = square(slot, device, scale);
    filled[device] = Math.min((filled[device] ?? 0) + share, 1);
    rect.y += scale.cell * (1 - filled[device]);
    rect.height *= share;
    const last = all.at(-1);
    // Squares that touch are drawn as one.
    const touches =
      last &&
      last.booking === booking &&
      last.rect.y === rect.y &&
      last.rect.x + last.rect.width === rect.x;
    if (touches && last.rect.height === rect.height) last.rect.width += rect.width;
    else all.push({ rect, booking });
  };
  for (const { booking, seat } of running)
    for (const device of seat.devices) patch(device, shareOf(seat), booking);
  foreign.forEach((share, device) => {
    if (share > 0) patch(device, share);
  });
  return all;
}

function drawSlot(pen: Pen, slot: Slot, scale: Scale, look: Look, ink: Ink): void {
  const { node, reserved } = slot.host;
  const radius = scale.cell > 9 ? Math.min(Math.round(scale.cell / 6), 6) : 0;
  const trouble = node.state === "ready" ? undefined : ink[nodeTone(node.state)];
  const whole =
    node.gpus.length === 0 || (scale.cellGap === 0 && node.gpus.length * scale.cell === slot.width);
  const squares = whole ? [slot] : node.gpus.map((_, at) => square(slot, at, scale));
  const use = useOfGpus(slot.host);
  squares.forEach((rect, device) => {
    if (whole || (use[device] ?? 0) < 1 || look.stressed) fill(pen, rect, ink.idle, radius);
    if (trouble) fill(pen, rect, scale.cell > 5 ? hatch(trouble) : trouble, radius);
  });
  for (const { rect, booking } of patches(slot, scale)) {
    pen.globalAlpha = look.stressed && !(booking && look.stressed(booking)) ? 0.2 : 1;
    fill(
      pen,
      rect,
      booking ? look.color(booking) : ink.other,
      rect.height > 2 * radius ? radius : 0,
    );
    if (booking && rect.width > 50 && rect.height > 16) {
      write(
        pen,
        bookingName(booking),
        rect.x + 7,
        rect.y + rect.height / 2,
        ON_COLOR,
        rect.width - 12,
      );
    }
  }
  pen.globalAlpha = 1;
  for (const { booking, seat } of reserved) {
    const stressed = look.stressed?.(booking);
    for (const device of seat.devices) {
      if (stressed === false || (!stressed && (use[device] ?? 0) > 0)) continue;
      outline(
        pen,
        square(slot, device, scale),
        look.color(booking),
        radius,
        scale.cell > 9 ? 1.5 : 1,
      );
    }
  }
  if (trouble) outline(pen, grown(slot, scale.cell > 9 ? 1.5 : 1), trouble, radius);
  if (scale.named) {
    const { x } = extent(slot);
    write(
      pen,
      shortName(node),
      x,
      slot.y + scale.cell / 2,
      trouble ?? ink.muted,
      slot.nameWidth - 6,
    );
  }
}

function drawBox(pen: Pen, box: Layout["boxes"][number], ink: Ink): void {
  fill(pen, box, ink.sunken, 8);
  outline(pen, box, ink.line, 8);
  const y = box.y + 17;
  const padding = BOX_PADDING;
  const room = box.width - 2 * padding;
  pen.font = `600 12px ${ink.font}`;
  const taken = write(pen, box.title, box.x + padding, y, ink.text, room);
  const gpus = sum(box.hosts, (host) => host.node.gpus.length);
  if (gpus === 0) return;
  const used = sum(box.hosts, (host) => sum(useOfGpus(host), (share) => share));
  const text = `${number(used > 100 ? Math.round(used) : used)} of ${number(gpus)} GPUs`;
  pen.font = `11px ${ink.font}`;
  const { width } = pen.measureText(text);
  if (taken + width + 8 < room)
    write(pen, text, box.x + padding + room - width, y, ink.muted, room);
}

const DIRECTIONS: Record<string, [number, number] | undefined> = {
  ArrowLeft: [-1, 0],
  ArrowRight: [1, 0],
  ArrowUp: [0, -1],
  ArrowDown: [0, 1],
};

/** The nearest in that direction, where a step aside counts for more. */
function neighbour(slots: Slot[], from: Slot, [dx, dy]: [number, number]): Slot | undefined {
  let best: Slot | undefined;
  let least = Infinity;
  for (const slot of slots) {
    const [x, y] = [slot.x - from.x, slot.y - from.y];
    const ahead = x * dx + y * dy;
    const distance = ahead + 3 * Math.abs(x * dy + y * dx);
    if (ahead > 0 && distance < least) [best, least] = [slot, distance];
  }
  return best;
}

export function mapPicture(
  { scale, height, boxes, captions, slots }: Layout,
  look: Look,
): Picture<Spot> {
  const slotOf = (name?: string): Slot | undefined =>
    name ? slots.find((slot) => slot.host.node.name === name) : undefined;
  const chosen = slotOf(look.chosenNode);
  const shown = chosen ?? slotOf(look.chosenJob?.seats[0]?.node);
  return {
    height,
    focus: shown && {
      key: `${shown.host.node.name} ${scale.cell}`,
      top: shown.y,
      bottom: shown.y + shown.height,
    },
    draw(pen, view, ink) {
      const inView = (rect: Rect): boolean =>
        rect.y + rect.height >= view.y && rect.y <= view.y + view.height;
      for (const box of boxes) if (inView(box)) drawBox(pen, box, ink);
      pen.font = `${scale.named ? 600 : 400} 11px ${ink.font}`;
      for (const { title, x, y, width } of captions.filter(inView))
        write(pen, title, x, y + 7, ink.muted, width);
      pen.font = `11px ${ink.font}`;
      for (const slot of slots) if (inView(slot)) drawSlot(pen, slot, scale, look, ink);
      if (chosen) outline(pen, grown(extent(chosen), 3), ink.text, 4, 1.5);
    },
    itemAt(x, y) {
      const slot = slots.find((each) => contains(grown(extent(each), scale.nodeGap / 2), x, y));
      if (!slot) return undefined;
      const near = (rect: Rect): boolean => contains(grown(rect, scale.cellGap / 2), x, y);
      const device = slot.host.node.gpus.findIndex((_, at) => near(square(slot, at, scale)));
      const booking = patches(slot, scale).find(({ rect }) => near(rect))?.booking;
      return { host: slot.host, device: device < 0 ? undefined : device, booking };
    },
    onKey(key) {
      const direction = DIRECTIONS[key];
      if (!direction) return false;
      const next = chosen ? neighbour(slots, chosen, direction) : slots[0];
      if (next) look.choose(next.host);
      return true;
    },
  };
}
