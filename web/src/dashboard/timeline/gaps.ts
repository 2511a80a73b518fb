// Room that is free now, and for how long before a reservation needs it.

import { type Host, useOfGpus } from "../../live/hosts";
import { sum } from "../../ui/format";

export interface Gap {
  host: Host;
  /** Whole GPUs. On a node that has none, the gap is its free CPUs. */
  devices: number[];
  cpu: number;
  /** Infinity if nothing is reserved there. Unset if a reservation has no time yet. */
  until?: number;
}

/** A job of one replica. */
export interface Wish {
  gpus: number;
  ms: number;
}

export function gapsOf(host: Host): Gap[] {
  const { node, running, reserved } = host;
  if (node.state !== "ready") return [];
  const firstOf = (holds: typeof reserved): number | undefined =>
    holds.some(({ booking }) => !booking.startTime)
      ? undefined
      : Math.min(...holds.map(({ booking }) => Date.parse(booking.startTime ?? "")));
  if (node.gpus.length === 0) {
    const cpu = (node.capacity.cpu ?? 0) - sum(running, ({ seat }) => seat.cpu);
    return cpu > 0.001 ? [{ host, devices: [], cpu, until: firstOf(reserved) }] : [];
  }
  const gaps: Gap[] = [];
  useOfGpus(host).forEach((use, device) => {
    if (use > 0) return;
    const until = firstOf(reserved.filter(({ seat }) => seat.devices.includes(device)));
    const alike = gaps.find((gap) => gap.until === until);
    if (alike) alike.devices.push(device);
    else gaps.push({ host, devices: [device], cpu: 0, until });
  });
  return gaps;
}

/** Of one node's gaps, those that together hold it. It goes by GPUs and time alone. */
export function gapsFor(wish: Wish, gaps: Gap[], now: number): Gap[] {
  const long = gaps.filter(({ until = now }) => until >= now + wish.ms);
  return sum(long, ({ devices }) => devices.length) >= wish.gpus ? long : [];
}
