// Places nodes in racks, which are their narrowest domains, and racks in a grid of boxes.

import type { Rect } from "../../charts/paint";
import { type Host, placeOf, shortName } from "../../live/hosts";

/** The sides that a GPU's square may have, in pixels. */
export const CELL_SIZES = [
  80, 56, 36, 30, 26, 22, 19, 17, 16, 15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2,
];
export const GPUS_PER_ROW = 8;
export const BOX_PADDING = 12;
const MARGIN = 12;
const BOX_HEAD = 32;
const MOST_COLUMNS = 6;

export interface Scale {
  cell: number;
  cellGap: number;
  nodeGap: number;
  /** Whether nodes are named. */
  named: boolean;
}

/** The rectangle covers its GPUs, and its name lies to the left. */
export interface Slot extends Rect {
  host: Host;
  nameWidth: number;
}

export interface Layout {
  scale: Scale;
  height: number;
  boxes: (Rect & { title: string; hosts: Host[] })[];
  /** Racks' names. */
  captions: (Rect & { title: string })[];
  slots: Slot[];
}

interface Rack {
  title: string;
  hosts: Host[];
  /** The most that a node has. */
  gpus: number;
  letters: number;
}

interface Group {
  title: string;
  racks: Rack[];
}

interface Piece {
  width: number;
  height: number;
  put: (x: number, y: number) => void;
}

function groupBy<T>(items: T[], key: (item: T) => string): [string, T[]][] {
  const groups = new Map<string, T[]>();
  for (const item of items) {
    const name = key(item);
    const group = groups.get(name);
    if (group) group.push(item);
    else groups.set(name, [item]);
  }
  return [...groups];
}

function most<T>(items: T[], value: (item: T) => number): number {
  return items.reduce((most, item) => Math.max(most, value(item)), 0);
}

function pathOf({ node }: Host): string[] {
  return placeOf(node).map(({ level, name }) =>
    level === "pool" || name.includes(level) ? name : `${level} ${name}`,
  );
}

/** `coarser` is how many of the narrowest levels to leave out. */
function toGroups(all: Host[], coarser: number): Group[] {
  return groupBy(all, (host) => host.node.pool).flatMap(([, hosts]) => {
    const levels = most(hosts, (host) => placeOf(host.node).length);
    let depth = Math.max(levels - coarser, Math.min(levels, 2));
    const byPath = (): [string, Host[]][] =>
      groupBy(hosts, (host) => pathOf(host).slice(0, depth).join("\n"));
    let domains = byPath();
    // A level that gives each node a domain of its own says nothing.
    while (depth > 1 && hosts.length > 1 && domains.length === hosts.length) {
      depth--;
      domains = byPath();
    }
    const racks = domains.map(([key, hosts]) => {
      const path = key.split("\n");
      const title = path.length > 1 ? (path.pop() ?? "") : "";
      const gpus = most(hosts, ({ node }) => node.gpus.length) || GPUS_PER_ROW;
      return {
        above: path.join(" › "),
        title,
        hosts,
        gpus,
        letters: most(hosts, ({ node }) => shortName(node).length),
      };
    });
    return groupBy(racks, ({ above }) => above).map(([title, racks]) => ({ title, racks }));
  });
}

/** Stands its nodes in columns. */
function placeRack(rack: Rack, room: number, { scale, slots, captions }: Layout): Piece {
  const pitch = scale.cell + scale.cellGap;
  const width = Math.min(rack.gpus, GPUS_PER_ROW) * pitch - scale.cellGap;
  const height = Math.ceil(rack.gpus / GPUS_PER_ROW) * pitch - scale.cellGap;
  const nameWidth = scale.named ? Math.ceil(Math.min(rack.letters, 26) * 6.4) + 10 : 0;
  const columnGap = scale.named ? 16 : Math.ceil(scale.cell / 2);
  const across = nameWidth + width + columnGap;
  const wanted = Math.ceil(rack.hosts.length / 8);
  const columns = Math.max(1, Math.min(wanted, Math.floor((room + columnGap) / across)));
  const rows = Math.ceil(rack.hosts.length / columns);
  const head = rack.title && scale.cell > 4 ? 18 : 0;
  const whole = Math.max(Math.ceil(rack.hosts.length / rows) * across - columnGap, head ? 64 : 0);
  return {
    width: whole,
    height: head + rows * (height + scale.nodeGap) - scale.nodeGap,
    put(left, top) {
      if (head) captions.push({ title: rack.title, x: left, y: top, width: whole, height: 14 });
      rack.hosts.forEach((host, at) => {
        const x = left + Math.floor(at / rows) * across + nameWidth;
        const y = top + head + (at % rows) * (height + scale.nodeGap);
        slots.push({ host, nameWidth, x, y, width, height });
      });
    },
  };
}

/** Sets pieces in rows, like words. */
function flow(pieces: Piece[], room: number, gap: number): Piece {
  const places: [Piece, number, number][] = [];
  let [x, y, width, height] = [0, 0, 0, 0];
  for (const piece of pieces) {
    if (x > 0 && x + piece.width > room) [x, y] = [0, height + gap];
    places.push([piece, x, y]);
    width = Math.max(width, x + piece.width);
    height = Math.max(height, y + piece.height);
    x += piece.width + gap;
  }
  return {
    width,
    height,
    put(left, top) {
      for (const [piece, x, y] of places) piece.put(left + x, top + y);
    },
  };
}

/** Its height is infinite if a rack is wider than a column. */
function placeGroups(groups: Group[], columns: number, room: number, layout: Layout): Piece {
  const width = Math.floor((room + MARGIN) / columns) - MARGIN;
  const inside = width - 2 * BOX_PADDING;
  const gap = Math.min(layout.scale.cell + 2, 14);
  const contents = groups.map((group) => ({
    group,
    content: flow(
      group.racks.map((rack) => placeRack(rack, inside, layout)),
      inside,
      gap,
    ),
  }));
  const boxes = contents.map(({ group, content }, at): Piece => {
    const first = at - (at % columns);
    const row = contents.slice(first, first + columns);
    const height = most(row, ({ content }) => content.height) + BOX_HEAD + BOX_PADDING;
    return {
      width,
      height: columns > 1 && content.width > inside ? Infinity : height,
      put(x, y) {
        const hosts = group.racks.flatMap((rack) => rack.hosts);
        layout.boxes.push({ title: group.title, hosts, x, y, width, height });
        content.put(x + BOX_PADDING, y + BOX_HEAD);
      },
    };
  });
  return flow(boxes, room, MARGIN);
}

/** With no `cell`, it takes the largest with which all fits in `height`. */
export function layOut(hosts: Host[], width: number, height: number, cell?: number): Layout {
  let groups = toGroups(hosts, 0);
  const room = width - 2 * MARGIN;

  for (let at = 0; ; at++) {
    const size = cell ?? CELL_SIZES[at] ?? 2;
    // At the smallest sizes, boxes would take more room than nodes.
    if (size < 4) groups = toGroups(hosts, 4 - size);
    const mostColumns = Math.max(1, Math.min(MOST_COLUMNS, groups.length, Math.floor(room / 200)));
    const scale = {
      cell: size,
      cellGap: size > 20 ? 3 : size > 9 ? 2 : size > 3 ? 1 : 0,
      nodeGap: size > 20 ? 5 : size > 9 ? 3 : size > 5 ? 2 : 1,
      named: size > 17,
    };
    const layout: Layout = { scale, height: 0, boxes: [], captions: [], slots: [] };
    const lowest = Array.from({ length: mostColumns }, (_, at) =>
      placeGroups(groups, at + 1, room, layout),
    ).reduce((best, each) => (each.height < best.height ? each : best));
    layout.height = lowest.height + 2 * MARGIN;
    if (layout.height <= height || cell || at === CELL_SIZES.length - 1) {
      lowest.put(MARGIN, MARGIN);
      return layout;
    }
  }
}
