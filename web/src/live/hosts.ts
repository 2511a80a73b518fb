// Nodes, each with the work that it holds and the work that it is reserved for.

import type { Booking, BookingSeat, Node } from "../api/types";

/** The id of a job whose queue the caller does not see. */
export const UNSEEN = "0";

export interface Hold {
  booking: Booking;
  seat: BookingSeat;
}

export interface Host {
  node: Node;
  running: Hold[];
  reserved: Hold[];
  /** For each GPU, the share that is in use without a booking, as by another scheduler's pod. */
  foreign: number[];
}

/** The share that it has of each of its devices. */
export function shareOf(seat: BookingSeat): number {
  return seat.gpus / Math.max(seat.devices.length, 1);
}

/** Whether they cannot both be held. */
function clash(a: BookingSeat, b: BookingSeat): boolean {
  return shareOf(a) + shareOf(b) > 1.0005 && a.devices.some((each) => b.devices.includes(each));
}

/** For each GPU, the share that is in use. */
export function useOfGpus(host: Host): number[] {
  const use = host.foreign.slice();
  for (const { seat } of host.running) {
    for (const device of seat.devices) use[device] = (use[device] ?? 0) + shareOf(seat);
  }
  return use;
}

/** Without the domain that all of a cloud's nodes share. */
export function shortName(node: Node): string {
  return node.name.replace(/\.[a-z].*\..*/, "");
}

const byName = new Intl.Collator("en", { numeric: true }).compare;

/** Its pool and its domains, widest first. */
export function placeOf(node: Node): { level: string; name: string }[] {
  const domains = node.topology.filter(({ level, name }) => level !== "host" && name);
  return [{ level: "pool", name: node.pool || "none" }, ...domains];
}

function inTopologyOrder(nodes: Node[]): Node[] {
  const places = new Map<string, Node[]>();
  for (const node of nodes) {
    const key = placeOf(node)
      .map(({ name }) => name)
      .join("/");
    const neighbours = places.get(key);
    if (neighbours) neighbours.push(node);
    else places.set(key, [node]);
  }
  return [...places]
    .sort(([a], [b]) => byName(a, b))
    .flatMap(([, neighbours]) => neighbours.sort((a, b) => byName(a.name, b.name)));
}

/** It changes in place, at a cost by the booking and not by the node. */
export class Hosts {
  /** In the order of the topology. */
  readonly all: Host[];
  readonly byName: Map<string, Host>;
  readonly running = new Map<string, Booking>();
  reservations: Booking[] = [];

  /** `bookings` must have been read before `nodes`: what they miss is then put right by `book`. */
  constructor(nodes: Node[], bookings: Booking[]) {
    this.all = inTopologyOrder(nodes).map((node) => ({
      node,
      running: [],
      reserved: [],
      foreign: [],
    }));
    this.byName = new Map(this.all.map((host) => [host.node.name, host]));
    for (const booking of bookings) if (booking.state !== "queued") this.book(booking);
    this.reserve(bookings.filter((booking) => booking.state === "queued"));
    for (const host of this.all) {
      const booked = useOfGpus(host);
      host.foreign = host.node.gpus.map(({ free }, device) =>
        Math.max(0, Math.round((1 - free - (booked[device] ?? 0)) * 1000) / 1000),
      );
    }
  }

  book(booking: Booking): void {
    if (booking.jobId !== UNSEEN) this.running.set(booking.jobId, booking);
    for (const seat of booking.seats) {
      const host = this.byName.get(seat.node);
      if (!host) continue;
      // No event tells of the end of a single replica, or of a job that the caller does not see.
      host.running = host.running.filter((hold) => !clash(hold.seat, seat));
      host.running.push({ booking, seat });
      for (const device of seat.devices) host.foreign[device] = 0;
    }
  }

  release(jobId: string): void {
    const booking = this.running.get(jobId);
    if (!booking) return;
    this.running.delete(jobId);
    for (const host of this.hostsOf(booking)) {
      host.running = host.running.filter((hold) => hold.booking !== booking);
    }
  }

  /** Replaces all reservations. */
  reserve(reservations: Booking[]): void {
    for (const old of this.reservations) for (const host of this.hostsOf(old)) host.reserved = [];
    this.reservations = reservations;
    for (const booking of reservations) {
      for (const seat of booking.seats) {
        this.byName.get(seat.node)?.reserved.push({ booking, seat });
      }
    }
  }

  /** Its running work or its reservation. */
  find(jobId: string): Booking | undefined {
    return this.running.get(jobId) ?? this.reservations.find((each) => each.jobId === jobId);
  }

  hostsOf(booking: Booking): Host[] {
    const names = new Set(booking.seats.map((seat) => seat.node));
    return [...names].flatMap((name) => this.byName.get(name) ?? []);
  }
}
