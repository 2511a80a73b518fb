// What the caller may do, so that the page offers no more. The server has the last word.

import type { Job, Server } from "./types";

export function seesAll(server: Server): boolean {
  return Object.keys(server.queueRoles).length === 0;
}

function roleIn(server: Server, queue: string): string | undefined {
  return seesAll(server) ? server.role : server.queueRoles[queue];
}

export function maySubmitTo(server: Server, queue: string): boolean {
  const role = roleIn(server, queue);
  return role === "user" || role === "operator";
}

/** To change it, and to read its output. */
export function mayActOn(server: Server, job: Job): boolean {
  const role = roleIn(server, job.queue);
  return role === "operator" || (role === "user" && job.owner === server.user);
}

export function mayDrain(server: Server): boolean {
  return seesAll(server) && server.role === "operator";
}
