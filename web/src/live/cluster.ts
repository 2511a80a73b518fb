// Keeps a copy of all nodes and bookings. Events name the jobs to ask for again. What no event
// tells of (nodes' states, time limits, other tenants' jobs) comes with a slower, whole reading.

import { signal } from "@preact/signals";
import { type ApiError, getPages, type Query } from "../api/client";
import type { Booking, Event, ListBookingsResponse, ListNodesResponse } from "../api/types";
import { Hosts } from "./hosts";
import type { Answer } from "./query";
import { type Repeater, repeat } from "./repeat";

/** This many keep a request's line within what proxies allow. */
const IDS_PER_REQUEST = 400;

/** It is set anew after each change, though `data` changes in place. */
export const cluster = signal<Answer<Hosts>>({});

let whole: Repeater | undefined;

/** For after a change to a node. */
export function rereadCluster(): void {
  whole?.refresh();
}

async function readBookings(query: Query, stop: AbortSignal): Promise<Booking[]> {
  const pages = await getPages<ListBookingsResponse>("bookings", query, stop);
  return pages.flatMap((page) => page.bookings);
}

/** Returns the function that stops following it, and forgets it. */
export function followCluster(): () => void {
  const changed = new Set<string>();
  const changedWhileReading = new Set<string>();

  function note(event: Event): boolean {
    if (event.pool || event.reason === "submitted") return true;
    changed.add(event.jobId);
    changedWhileReading.add(event.jobId);
    return true;
  }

  async function readWhole(stop: AbortSignal): Promise<void> {
    changedWhileReading.clear();
    const bookings = await readBookings({}, stop);
    const pages = await getPages<ListNodesResponse>("nodes", {}, stop);
    const nodes = pages.flatMap((page) => page.nodes);
    cluster.value = { data: new Hosts(nodes, bookings) };
    for (const id of changedWhileReading) changed.add(id);
    if (changed.size > 0) changes.refresh();
  }

  async function readChanges(stop: AbortSignal): Promise<void> {
    const hosts = cluster.peek().data;
    if (!hosts) return;
    const ids = [...changed];
    changed.clear();
    try {
      const bookings: Booking[] = [];
      for (let at = 0; at < ids.length; at += IDS_PER_REQUEST) {
        const jobId = ids.slice(at, at + IDS_PER_REQUEST).join(",");
        bookings.push(...(await readBookings({ jobId }, stop)));
      }
      const reservations = await readBookings({ reserved: true }, stop);
      for (const id of ids) hosts.release(id);
      for (const booking of bookings) if (booking.state !== "queued") hosts.book(booking);
      hosts.reserve(reservations);
      cluster.value = { ...cluster.peek() };
    } catch (cause) {
      for (const id of ids) changed.add(id);
      throw cause;
    }
  }

  function fail(error: ApiError): void {
    cluster.value = { ...cluster.peek(), error };
  }

  const changes = repeat(readChanges, { everyMs: 5000, on: note }, fail);
  const mine = repeat(readWhole, { everyMs: 5000, rest: 20 }, fail);
  whole = mine;
  return () => {
    changes.stop();
    mine.stop();
    cluster.value = {};
  };
}
