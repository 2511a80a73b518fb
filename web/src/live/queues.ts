// The queues that the caller sees. Every view needs them, for colours and for choices.

import { computed, signal } from "@preact/signals";
import { get } from "../api/client";
import type { ListQueuesResponse, Queue } from "../api/types";
import { colorsFor } from "../charts/colors";
import type { Answer } from "./query";
import { repeat } from "./repeat";

export const queues = signal<Answer<Queue[]>>({});

/** Those that jobs go to. */
export const leafQueues = computed(() => {
  const all = queues.value.data ?? [];
  const parents = new Set(all.map((queue) => queue.parent));
  return all.filter((queue) => !parents.has(queue.name));
});

/** "default" always exists and is often unused, so it does not get one of the first colours. */
const names = computed(() => {
  const named = leafQueues.value.map(({ name }) => name).filter((name) => name !== "default");
  return [...named, "default"].join("\n");
});
export const queueColor = computed(() => colorsFor(names.value.split("\n")));

/** Returns the function that stops following them, and forgets them. */
export function followQueues(): () => void {
  const { stop } = repeat(
    async (signal) => {
      queues.value = { data: (await get<ListQueuesResponse>("queues", {}, signal)).queues };
    },
    { everyMs: 10_000, on: () => true, rest: 20 },
    (error) => {
      queues.value = { ...queues.peek(), error };
    },
  );
  return () => {
    stop();
    queues.value = {};
  };
}
