// Places nodes in nested boxes, one for each pool and each domain.

import type { Rect } from "../../charts/paint";
import { type Host, placeOf } from "../../live/hosts";

/** The sides that a GPU's square may have, in pixels. */
export const CELL_SIZES = [36, 28, 22, 18, 15, 13, 11, 9, 7, 5, 3];
export const GPUS_PER_ROW = 8;
const MARGIN = 14;

export interface Scale {
  cell: number;
  /** Between GPUs, between nodes, and around boxes. */
  cellGap: number;
  nodeGap: number;
  padding: number;
  /** Whether nodes are named. */
  named: boolean;
}

/** The rectangle covers its GPUs, and its name lies to the left. */
export interface Slot extends Rect {
  host: Host;
  nameWidth: number;
}

export interface Box extends Rect {
  title: string;
  depth: number;
  hosts: Host[];
}

export interface Layout {
  scale: Scale;
  height: number;
  /** Each comes before those inside it. */
  boxes: Box[];
  slots: Slot[];
}

interface Piece {
  width: number;
  height: number;
  /** The rectangle may be larger than it asked for. */
  put: (rect: Rect) => void;
}

interface Domain {
  title: string;
  hosts: Host[];
  inner: Domain[];
}

function nameOf({ level, name }: { level: string; name: string }): string {
  return level === "pool" || name.includes(level) ? name : `${level} ${name}`;
}

/** A level that divides nothing joins the title above it, and one that divides all is left out. */
function toDomains(hosts: Host[], level = 0): Domain[] {
  const groups = new Map<string, Host[]>();
  for (const host of hosts) {
    const place = placeOf(host.node)[level];
    const title = place ? nameOf(place) : "";
    const group = groups.get(title);
    if (group) group.push(host);
    else groups.set(title, [host]);
  }
  if (groups.size === 1 && groups.has("")) return [];
  if (level > 0 && hosts.length > 1 && groups.size === hosts.length) return [];
  return [...groups].map(([title, hosts]) => {
    const inner = title ? toDomains(hosts, level + 1) : [];
    const [only] = inner;
    if (only && inner.length === 1) return { ...only, title: `${title} › ${only.title}` };
    return { title: title || "elsewhere", hosts, inner };
  });
}

/** Sets pieces in rows, like words. */
function flow(pieces: Piece[], room: number, gap: number): Piece {
  const rows: { pieces: Piece[]; width: number; height: number }[] = [];
  for (const piece of pieces) {
    let row = rows.at(-1);
    if (!row || row.width + gap + piece.width > room) {
      row = { pieces: [], width: -gap, height: 0 };
      rows.push(row);
    }
    row.pieces.push(piece);
    row.width += gap + piece.width;
    row.height = Math.max(row.height, piece.height);
  }
  return {
    width: rows.reduce((most, row) => Math.max(most, row.width), 0),
    height: rows.reduce((total, row) => total + gap + row.height, -gap),
    put(rect) {
      let { y } = rect;
      for (const row of rows) {
        // A row that is nearly full is justified.
        const stretch =
          row.width > 0.6 * rect.width ? (rect.width - row.width) / row.pieces.length : 0;
        let { x } = rect;
        for (const piece of row.pieces) {
          const width = piece.width + stretch;
          const left = Math.round(x);
          piece.put({ x: left, y, width: Math.round(x + width) - left, height: row.height });
          x += width + gap;
        }
        y += row.height + gap;
      }
    },
  };
}

/** Stands nodes in columns, as in a rack. */
function rack(hosts: Host[], room: number, { scale, slots }: Layout): Piece {
  const most = (of: (host: Host) => number): number =>
    hosts.reduce((most, host) => Math.max(most, of(host)), 0);
  const gpus = most((host) => host.node.gpus.length) || GPUS_PER_ROW;
  const pitch = scale.cell + scale.cellGap;
  const width = Math.min(gpus, GPUS_PER_ROW) * pitch - scale.cellGap;
  const height = Math.ceil(gpus / GPUS_PER_ROW) * pitch - scale.cellGap;
  const letters = Math.min(
    most((host) => host.node.name.length),
    26,
  );
  const nameWidth = scale.named ? Math.ceil(letters * 6.4) + 10 : 0;
  const columnGap = scale.named ? 16 : scale.nodeGap + 1;
  const across = nameWidth + width + columnGap;
  const wanted = Math.ceil(hosts.length / (scale.cell > 7 ? 8 : 16));
  const columns = Math.max(1, Math.min(wanted, Math.floor((room + columnGap) / across)));
  const rows = Math.ceil(hosts.length / columns);
  const natural = columns * across - columnGap;
  return {
    width: natural,
    height: rows * (height + scale.nodeGap) - scale.nodeGap,
    put(rect) {
      hosts.forEach((host, at) => {
        const x = rect.x + Math.floor(at / rows) * across + nameWidth;
        const y = rect.y + (at % rows) * (height + scale.nodeGap);
        slots.push({ host, nameWidth, x, y, width, height });
      });
    },
  };
}

function frame(domain: Domain, depth: number, room: number, layout: Layout): Piece {
  const { padding, cell } = layout.scale;
  const isLeaf = domain.inner.length === 0;
  const titled = depth === 0 || !isLeaf || cell > 5;
  const side = titled ? padding : 0;
  const top = titled ? padding + 20 : 0;
  const inside = room - 2 * side;
  const pieces = domain.inner.map((inner) => frame(inner, depth + 1, inside, layout));
  const content = isLeaf ? rack(domain.hosts, inside, layout) : flow(pieces, inside, padding);
  const titleWidth = titled ? Math.min(domain.title.length * 7, inside) : 0;
  return {
    width: Math.max(content.width, titleWidth) + 2 * side,
    height: content.height + top + side,
    put(rect) {
      if (titled) layout.boxes.push({ ...rect, title: domain.title, depth, hosts: domain.hosts });
      const width = rect.width - 2 * side;
      content.put({ x: rect.x + side, y: rect.y + top, width, height: content.height });
    },
  };
}

/** With no `cell`, it takes the largest with which all fits in `height`. */
export function layOut(hosts: Host[], width: number, height: number, cell?: number): Layout {
  const domains = toDomains(hosts);
  const room = width - 2 * MARGIN;
  for (let at = 0; ; at++) {
    const size = cell ?? CELL_SIZES[at] ?? 3;
    const scale = {
      cell: size,
      cellGap: size > 20 ? 3 : size > 9 ? 2 : size > 3 ? 1 : 0,
      nodeGap: size > 20 ? 5 : size > 9 ? 3 : size > 5 ? 2 : 1,
      padding: size > 9 ? 10 : size > 5 ? 8 : 5,
      named: size > 9,
    };
    const layout: Layout = { scale, height: 0, boxes: [], slots: [] };
    const all = flow(
      domains.map((domain) => frame(domain, 0, room, layout)),
      room,
      scale.padding + 2,
    );
    layout.height = all.height + 2 * MARGIN;
    const fits = layout.height <= height && all.width <= room;
    if (fits || cell || at === CELL_SIZES.length - 1) {
      all.put({ x: MARGIN, y: MARGIN, width: room, height: all.height });
      return layout;
    }
  }
}
