// Room that is free from now, or from a job's time limit, until a reservation needs it.

import type { Hold, Host } from "../../live/hosts";
import { sum } from "../../ui/format";

export interface Gap {
  /** Whole GPUs. With none, the gap is CPUs that are free now. */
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
function firstStart(holds: Hold[], now: number): number {
  return Math.min(
    ...holds.map(({ booking: { startTime } }) => (startTime ? Date.parse(startTime) : now)),
  );
}

/** Those that are free now, and then those of them that no reservation needs. */
function cpuGaps({ node, running, reserved }: Host, now: number): Gap[] {
  const free = (node.capacity.cpu ?? 0) - sum(running, ({ seat }) => seat.cpu);
  const spare = free - sum(reserved, ({ seat }) => seat.cpu);
  return [
    { devices: [], cpu: free, from: now, until: firstStart(reserved, now) },
    { devices: [], cpu: spare, from: now, until: Infinity },
  ].filter(({ cpu, until }) => node.state === "ready" && cpu > 0.001 && until > now);
}

export function gapsOf(host: Host, now: number): Gap[] {
  const { node, running, reserved, foreign } = host;
  if (node.state !== "ready") return [];
  if (node.gpus.length === 0) return cpuGaps(host, now).slice(0, 1);
  const lastEnd = (holds: Hold[]): number =>
    Math.max(
      now,
      ...holds.map(({ booking: { endTime } }) =>
        endTime ? Math.max(Date.parse(endTime), now + 1) : Infinity,
      ),
    );
  const gaps: Gap[] = [];
  node.gpus.forEach((_, device) => {
    if (foreign[device]) return;
    const there = ({ seat }: Hold): boolean => seat.devices.includes(device);
    const [from, until] = [lastEnd(running.filter(there)), firstStart(reserved.filter(there), now)];
    const alike = gaps.find((gap) => gap.from === from && gap.until === until);
    if (alike) alike.devices.push(device);
    else gaps.push({ devices: [device], cpu: 0, from, until });
  });
  return gaps.filter(({ from, until }) => from < until);
}

/** The node's gaps that together hold it from now on. Any free CPU does for no GPUs. */
export function gapsFor(wish: Wish, host: Host, now: number): Gap[] {
  const isLong = ({ from, until }: Gap): boolean => from === now && until >= now + wish.ms;
  if (wish.gpus === 0) return cpuGaps(host, now).filter(isLong).slice(0, 1);
  const long = gapsOf(host, now).filter(isLong);
  return sum(long, ({ devices }) => devices.length) >= wish.gpus ? long : [];
}
