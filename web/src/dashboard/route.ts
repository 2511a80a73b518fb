// The page's address. Its fragment holds the view, with all filters and choices, so any can be shared.

import { signal } from "@preact/signals";
import { type Query, toSearch } from "../api/client";
import { offer } from "../api/token";

export interface Route {
  /** "jobs" in "#/jobs/42". */
  view: string;
  /** "42" in that. */
  subject: string;
  params: Record<string, string | undefined>;
}

function parse(fragment: string): Route {
  const [, path = "", search = ""] = /^#?\/?([^?]*)\??(.*)$/s.exec(fragment) ?? [];
  const [view, ...rest] = path.split("/");
  const params = Object.fromEntries(new URLSearchParams(search));
  return { view: view || "cluster", subject: rest.join("/"), params };
}

export const route = signal(parse(""));

export function href(path: string, params: Query = {}): string {
  return `#/${path}${toSearch(params)}`;
}

/** The present address with some parameters changed. */
export function hrefWith(changes: Query): string {
  const { view, subject, params } = route.value;
  return href(subject ? `${view}/${subject}` : view, { ...params, ...changes });
}

/** Adds no entry to the browser's history. */
export function setParams(changes: Query): void {
  history.replaceState(null, "", hrefWith(changes));
  route.value = parse(location.hash);
}

/** "#token=SECRET&next=ROUTE" signs in. The secret leaves the address and its entry at once. */
function read(): void {
  const given = new URLSearchParams(location.hash.slice(1));
  const secret = location.hash.startsWith("#/") ? null : given.get("token");
  if (secret !== null) {
    history.replaceState(null, "", `#/${(given.get("next") ?? "").replace(/^#?\/?/, "")}`);
    if (secret) offer(secret);
  }
  route.value = parse(location.hash);
}

export function followLocation(): void {
  addEventListener("hashchange", read);
  read();
}
