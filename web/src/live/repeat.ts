// Keeps something fresh at a pace that the server can afford.

import { type ApiError, toApiError } from "../api/client";
import type { Event } from "../api/types";
import { live, onEvents } from "./connection";

const LEAST_REST_MS = 400;
const LONGEST_REST_MS = 60_000;

export interface Pace {
  /** For changes that no event tells of. */
  everyMs: number;
  /** Whether an event calls for a run before that. */
  on?: (event: Event) => boolean;
  /** After a run it rests this many times as long as that took. Default 5. */
  rest?: number;
}

export interface Repeater {
  /** Runs it again without a rest. */
  refresh: () => void;
  stop: () => void;
}

/** Runs `work` whenever the connection has come up, and then at its pace. Runs never overlap. */
export function repeat(
  work: (stop: AbortSignal) => Promise<void>,
  pace: Pace,
  fail: (error: ApiError) => void,
): Repeater {
  let timer: number | undefined;
  let running: AbortController | undefined;
  let due = 0;
  let rested = 0;
  let stopped = false;

  function plan(): void {
    clearTimeout(timer);
    if (running || stopped || !live.peek()) return;
    timer = setTimeout(run, Math.max(due, rested) - performance.now());
  }

  async function run(): Promise<void> {
    running = new AbortController();
    const { signal } = running;
    const began = performance.now();
    let restMs = LEAST_REST_MS;
    due = began + pace.everyMs;
    rested = began;
    try {
      await work(signal);
    } catch (cause) {
      const error = toApiError(cause);
      if (!signal.aborted) fail(error);
      restMs = Math.max(2000, error.retryAfterSeconds * 1000);
      if (error.passing) due = 0;
    }
    const ended = performance.now();
    const earnedMs = Math.min((ended - began) * (pace.rest ?? 5), LONGEST_REST_MS);
    // It is 0 if a refresh was asked for meanwhile.
    if (rested > 0) rested = ended + Math.max(restMs, earnedMs);
    running = undefined;
    plan();
  }

  function refresh(): void {
    due = rested = 0;
    running?.abort();
    plan();
  }

  const subscriptions = [
    live.subscribe(refresh),
    onEvents((events) => {
      if (!pace.on || events.filter(pace.on).length === 0) return;
      due = 0;
      plan();
    }),
  ];
  return {
    refresh,
    stop() {
      stopped = true;
      for (const unsubscribe of subscriptions) unsubscribe();
      refresh();
    },
  };
}
