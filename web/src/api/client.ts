// Calls of the REST API. Paths are relative, so a proxy may serve Berth below a prefix.

import { dropRefused, token } from "./token";
import type { Error as ErrorBody } from "./types";

const TIMEOUT_MS = 30_000;

/** Empty and undefined values are left out. */
export type Query = Record<string, string | number | boolean | undefined>;

/** `code` is one of the API's, or "unreachable". */
export class ApiError extends Error {
  constructor(
    readonly code: string,
    message: string,
    readonly field = "",
    readonly retryAfterSeconds = 0,
  ) {
    super(message);
  }

  /** Whether the same call may work later. */
  get passing(): boolean {
    return ["unreachable", "unavailable", "exhausted"].includes(this.code);
  }
}

export function toApiError(cause: unknown): ApiError {
  return cause instanceof ApiError ? cause : new ApiError("internal", String(cause));
}

/** `secret` is the token that the request had. */
function fromBody(body: ErrorBody, secret: string): ApiError {
  const error = new ApiError(body.code, body.message, body.field, body.retryAfterSeconds);
  if (error.code === "unauthenticated") dropRefused(secret, error.message);
  return error;
}

function unreachable(): never {
  throw new ApiError("unreachable", "the server does not answer");
}

export function toSearch(query: Query): string {
  const given = Object.entries(query).filter(([, value]) => value !== undefined && value !== "");
  const text = new URLSearchParams(given.map(([name, value]) => [name, String(value)])).toString();
  return text && `?${text}`;
}

async function send(path: string, query: Query, init: RequestInit): Promise<Response> {
  const secret = token.peek();
  const headers = { Authorization: `Bearer ${secret}` };
  const reply = await fetch(`v1/${path}${toSearch(query)}`, {
    ...init,
    headers,
    cache: "no-store",
  }).catch(unreachable);
  if (reply.ok) return reply;
  const body: ErrorBody | undefined = await reply.json().catch(() => undefined);
  if (body?.code) throw fromBody(body, secret);
  // It is a proxy that answered.
  throw new ApiError("unavailable", `the answer was HTTP ${reply.status}`);
}

export async function get<T>(path: string, query: Query, stop: AbortSignal): Promise<T> {
  const signal = AbortSignal.any([stop, AbortSignal.timeout(TIMEOUT_MS)]);
  const reply = await send(path, query, { signal });
  return reply.json().catch(unreachable);
}

export async function post<T>(path: string, body?: object, query: Query = {}): Promise<T> {
  const signal = AbortSignal.timeout(TIMEOUT_MS);
  const reply = await send(path, query, { method: "POST", body: JSON.stringify(body), signal });
  return reply.json().catch(unreachable);
}

export async function getPages<Page extends { nextPageToken: string }>(
  path: string,
  query: Query,
  stop: AbortSignal,
): Promise<Page[]> {
  const pages: Page[] = [];
  let pageToken = "";
  do {
    const page: Page = await get(path, { ...query, pageSize: 1000, pageToken }, stop);
    pages.push(page);
    pageToken = page.nextPageToken;
  } while (pageToken);
  return pages;
}

/** Yields a stream's messages in the batches in which they come, after an empty one at its start. */
export async function* stream<T>(
  path: string,
  query: Query,
  signal: AbortSignal,
): AsyncGenerator<T[]> {
  const secret = token.peek();
  const { body } = await send(path, query, { signal });
  if (!body) unreachable();
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  let partial = "";
  try {
    yield [];
    for (;;) {
      const { value } = await reader.read().catch(unreachable);
      if (value === undefined) return;
      const lines = (partial + value).split("\n");
      partial = lines.pop() ?? "";
      const messages = lines.filter(Boolean).map((line) => JSON.parse(line));
      const failure = messages.at(-1)?.error && messages.pop().error;
      if (messages.length > 0) yield messages;
      if (failure) throw fromBody(failure, secret);
    }
  } finally {
    reader.cancel().catch(() => {});
  }
}
