// Room that is free from now, or from a job's time limit, until a reservation needs it.

import type { Hold, Host } from "../../live/hosts";
import { sum } from "../../ui/format";

export interface Gap {
  /** Whole GPUs. On a node that has none, the gap is the CPUs that are free now. */
  devices: number[];
  cpu: number;
  from: number;
  /** Infinity if nothing is reserved there. */
  until: number;
}

/** A job of one replica. */
export interface Wish {
  gpus: number;
  ms: number;
}

/** A reservation that has no time yet leaves no gap that can be counted on. */
export function gapsOf({ node, running, reserved, foreign }: Host, now: number): Gap[] {
  if (node.state !== "ready") return [];
  const firstStart = (holds: Hold[]): number =>
    Math.min(
      ...holds.map(({ booking: { startTime } }) => (startTime ? Date.parse(startTime) : now)),
    );
  const lastEnd = (holds: Hold[]): number =>
    Math.max(
      now,
      ...holds.map(({ booking: { endTime } }) =>
        endTime ? Math.max(Date.parse(endTime), now + 1) : Infinity,
      ),
    );
  const gaps: Gap[] = [];
  const cpu = (node.capacity.cpu ?? 0) - sum(running, ({ seat }) => seat.cpu);
  if (node.gpus.length === 0 && cpu > 0.001)
    gaps.push({ devices: [], cpu, from: now, until: firstStart(reserved) });
  node.gpus.forEach((_, device) => {
    if (foreign[device]) return;
    const there = ({ seat }: Hold): boolean => seat.devices.includes(device);
    const [from, until] = [lastEnd(running.filter(there)), firstStart(reserved.filter(there))];
    const alike = gaps.find((gap) => gap.from === from && gap.until === until);
    if (alike) alike.devices.push(device);
    else gaps.push({ devices: [device], cpu: 0, from, until });
  });
  return gaps.filter(({ from, until }) => from < until);
}

/** The node's gaps that together hold it from now on. It goes by GPUs and time alone. */
export function gapsFor(wish: Wish, host: Host, now: number): Gap[] {
  const long = gapsOf(host, now).filter(
    ({ from, until }) => from === now && until >= now + wish.ms,
  );
  return sum(long, ({ devices }) => devices.length) >= wish.gpus ? long : [];
}
