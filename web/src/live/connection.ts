// The tab's link to the server: who it is, its clock, and one stream of events for all views.
// A hidden tab holds no connection, since a browser has only six for each host.

import { batch, computed, effect, signal } from "@preact/signals";
import { type ApiError, get, stream, toApiError } from "../api/client";
import { token } from "../api/token";
import type { Event, ListBookingsResponse, Server } from "../api/types";

const PROBE_MS = 10_000;
const LONGEST_PAUSE_MS = 8000;

export const server = signal<Server>();
/** Events are coming, and none was missed since this became true. */
export const live = signal(false);
/** Why the last try to connect failed, until one works. */
export const outage = signal<ApiError>();

let clockOffsetMs = 0;
const tick = signal(Date.now());
/** The server's time in milliseconds. It changes once a second, and stands still in an outage. */
export const now = computed(() => tick.value + clockOffsetMs);

const visible = signal(!document.hidden);
const listeners = new Set<(events: Event[]) => void>();

/** Returns the function that ends the subscription. */
export function onEvents(listener: (events: Event[]) => void): () => void {
  listeners.add(listener);
  return () => listeners.delete(listener);
}

/** Ends early if it is stopped. */
export function sleep(ms: number, stop: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    const wake = (): void => {
      clearTimeout(timer);
      stop.removeEventListener("abort", wake);
      resolve();
    };
    const timer = setTimeout(wake, ms);
    stop.addEventListener("abort", wake);
  });
}

async function probe(stop: AbortSignal): Promise<void> {
  const answer = await get<Server>("server", {}, stop);
  if (answer.time) clockOffsetMs = Date.parse(answer.time) - Date.now();
  server.value = answer;
}

/** A quiet stream looks like a dead one, so this also asks the server now and then. */
async function keepProbing(stop: AbortSignal): Promise<never> {
  for (;;) {
    await sleep(PROBE_MS, stop);
    await probe(stop);
  }
}

async function watch(after: string, stop: AbortSignal): Promise<void> {
  for await (const events of stream<Event>("events", { after }, stop)) {
    // A stream may be refused while requests work, so only this ends an outage.
    outage.value = undefined;
    for (const listener of listeners) listener(events);
  }
}

async function stayConnected(stop: AbortSignal): Promise<void> {
  let failures = 0;
  while (!stop.aborted) {
    const attempt = new AbortController();
    const either = AbortSignal.any([stop, attempt.signal]);
    const began = Date.now();
    let pauseMs = 500;
    try {
      await probe(either);
      const query = { reserved: true, pageSize: 1 };
      const { event } = await get<ListBookingsResponse>("bookings", query, either);
      batch(() => {
        tick.value = Date.now();
        live.value = true;
      });
      await Promise.race([watch(event, either), keepProbing(either)]);
    } catch (cause) {
      if (stop.aborted) return;
      const error = toApiError(cause);
      outage.value = error;
      failures = Date.now() - began > PROBE_MS ? 0 : failures + 1;
      pauseMs = Math.max(
        Math.min(250 * 2 ** failures, LONGEST_PAUSE_MS),
        error.retryAfterSeconds * 1000,
      );
    }
    attempt.abort();
    live.value = false;
    await sleep(pauseMs, stop);
  }
}

/** From now on the tab is connected whenever it is signed in and visible. */
export function connect(): void {
  document.addEventListener("visibilitychange", () => {
    visible.value = !document.hidden;
  });
  setInterval(() => {
    if (live.peek()) tick.value = Date.now();
  }, 1000);
  token.subscribe(() => {
    server.value = undefined;
    outage.value = undefined;
  });
  effect(() => {
    if (!token.value || !visible.value) return;
    const control = new AbortController();
    void stayConnected(control.signal);
    return () => {
      control.abort();
      live.value = false;
    };
  });
}
