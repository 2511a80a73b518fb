import type { Host, Hosts } from "../../live/hosts";
import { sum } from "../../ui/format";

/** Amounts are of `resource`: GPUs, or CPUs in a cluster that has none. */
export interface Census {
  resource: "gpus" | "cpu";
  total: number;
  /** "" has the work that the caller does not see, and that of other schedulers. */
  byQueue: Map<string, number>;
  used: number;
  /** On nodes that take work. */
  free: number;
  outOfUse: Host[];
}

export function takeCensus({ all }: Hosts): Census {
  const resource = all.some(({ node }) => node.gpus.length > 0) ? "gpus" : "cpu";
  const census: Census = { resource, total: 0, byQueue: new Map(), used: 0, free: 0, outOfUse: [] };
  const add = (queue: string, amount: number): number => {
    if (amount > 0) census.byQueue.set(queue, (census.byQueue.get(queue) ?? 0) + amount);
    return amount;
  };
  for (const host of all) {
    const capacity = host.node.capacity[resource] ?? 0;
    const used =
      sum(host.running, ({ booking, seat }) => add(booking.queue, seat[resource])) +
      sum(host.foreign, (share) => add("", share));
    census.total += capacity;
    census.used += used;
    if (host.node.state === "ready") census.free += Math.max(capacity - used, 0);
    else census.outOfUse.push(host);
  }
  return census;
}
