// Follows a job's output, across broken connections and hidden tabs.

import { useEffect, useState } from "preact/hooks";
import { type ApiError, type Query, stream, toApiError, toSearch } from "../api/client";
import type { LogChunk } from "../api/types";
import { live, sleep } from "./connection";
import { Transcript } from "./transcript";

/** After this much base64 it looks whether the end is still far off. */
const STRIDE_BYTES = 4 << 20;
const REDRAW_MS = 120;

export interface Output {
  transcript: Transcript;
  state: "loading" | "following" | "complete";
  error?: ApiError;
}

/**
 * Finds a sequence number from one to two strides before the end, or returns `from` if that is as
 * near. A job may have a gibibyte of output, and the API tells only whether more follows a number.
 */
async function seekEnd(
  hasMore: (after: number) => Promise<boolean>,
  from: number,
  stride: number,
): Promise<number> {
  let low = from;
  let high = from + 2 * stride;
  while (await hasMore(high)) [low, high] = [high, high + 2 * (high - low)];
  if (low === from) return from;
  while (high - low > stride) {
    const middle = Math.floor((low + high) / 2);
    if (await hasMore(middle)) low = middle;
    else high = middle;
  }
  return low - stride;
}

class Follower implements Output {
  readonly transcript = new Transcript();
  state: Output["state"] = "loading";
  error?: ApiError;
  private after = 0;

  constructor(
    private readonly path: string,
    private readonly filter: Query,
    private readonly changed: () => void,
  ) {}

  async run(stop: AbortSignal): Promise<void> {
    while (!stop.aborted && this.state !== "complete") {
      try {
        await this.read(stop);
      } catch (cause) {
        if (stop.aborted) return;
        this.error = toApiError(cause);
        this.changed();
        if (!this.error.passing) return;
        await sleep(Math.max(1, this.error.retryAfterSeconds) * 1000, stop);
      }
    }
  }

  /** Reads to the end, or until it has skipped ahead. */
  private async read(stop: AbortSignal): Promise<void> {
    const query = { ...this.filter, follow: true, after: this.after };
    let strideStart = this.after;
    let bytes = 0;
    for await (const chunks of stream<LogChunk>(this.path, query, stop)) {
      if (stop.aborted) return;
      this.state = "following";
      this.error = undefined;
      for (const chunk of chunks) {
        this.transcript.add(chunk);
        this.after = Number(chunk.sequence);
        bytes += chunk.data.length;
      }
      this.changed();
      if (bytes < STRIDE_BYTES) continue;
      const hasMore = (after: number): Promise<boolean> => this.hasMore(after, stop);
      const nearEnd = await seekEnd(hasMore, this.after, this.after - strideStart);
      if (nearEnd > this.after) {
        this.transcript.skip();
        this.after = nearEnd;
        return;
      }
      [strideStart, bytes] = [this.after, 0];
    }
    this.state = "complete";
    this.changed();
  }

  private async hasMore(after: number, stop: AbortSignal): Promise<boolean> {
    for await (const chunks of stream<LogChunk>(this.path, { ...this.filter, after }, stop)) {
      if (chunks.length > 0) return true;
    }
    return false;
  }
}

/** A job that is queued again after its end has more output: `run` must then change. */
export function useOutput(jobId: string, filter: Query, run: number): Output {
  const key = `${jobId}${toSearch(filter)} ${run}`;
  const [shown, setShown] = useState<{ key: string; output: Output }>();
  useEffect(() => {
    let timer: number | undefined;
    let control: AbortController | undefined;
    const output = new Follower(`jobs/${jobId}/logs`, filter, () => {
      timer ??= setTimeout(() => {
        timer = undefined;
        setShown({ key, output });
      }, REDRAW_MS);
    });
    const unsubscribe = live.subscribe((connected) => {
      control?.abort();
      control = new AbortController();
      if (connected) void output.run(control.signal);
    });
    return () => {
      unsubscribe();
      control?.abort();
      clearTimeout(timer);
    };
  }, [key]);
  return shown?.key === key ? shown.output : { transcript: new Transcript(), state: "loading" };
}
