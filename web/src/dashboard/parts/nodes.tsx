// What the views of nodes share: their search, their words and their colours.

import type { JSX } from "preact";
import type { Booking, Node } from "../../api/types";
import { colorOfNumber } from "../../charts/colors";
import { type Host, placeOf, UNSEEN } from "../../live/hosts";
import { queueColor } from "../../live/queues";
import { Field, Segments } from "../../ui/controls";
import { words } from "../../ui/format";
import { ink } from "../../ui/theme";
import { Badge, Empty } from "../../ui/widgets";
import { route, setParams } from "../route";
import { nodeTone } from "./labels";

/** Those whose name, state, GPU type, pool or domain contains the text. */
export function matching(hosts: Host[], text = ""): Host[] {
  const wanted = text.trim().toLowerCase();
  if (!wanted) return hosts;
  return hosts.filter(({ node }) =>
    [
      node.name,
      node.state,
      node.gpus[0]?.type ?? "",
      ...placeOf(node).map(({ name }) => name),
    ].some((word) => word.toLowerCase().includes(wanted)),
  );
}

/** By queue or by job, as the address says. */
export function bookingColors(): (booking: Booking) => string {
  const byJob = route.value.params.color === "job";
  const ofQueue = queueColor.value;
  const { other } = ink.value;
  return ({ jobId, queue }) => {
    if (jobId === UNSEEN) return other;
    return byJob ? colorOfNumber(Number(jobId)) : ofQueue(queue);
  };
}

export function NodeState({ node: { state } }: { node: Node }): JSX.Element {
  return <Badge tone={state === "ready" ? "good" : nodeTone(state)}>{words(state)}</Badge>;
}

/** Its domains. */
export function describePlace(node: Node): string {
  return placeOf(node)
    .slice(1)
    .map(({ name }) => name)
    .join(" › ");
}

export function NodeSearch(): JSX.Element {
  return (
    <Field
      search
      label="Search nodes"
      placeholder="Node, domain or state"
      value={route.value.params.search ?? ""}
      onChange={(search) => setParams({ search })}
    />
  );
}

export function NodeTools(): JSX.Element {
  const { color = "" } = route.value.params;
  return (
    <>
      <NodeSearch />
      <span class="grow" />
      <Segments
        label="Colour"
        value={color}
        options={[
          ["", "By queue"],
          ["job", "By job"],
        ]}
        onChange={(color) => setParams({ color })}
      />
    </>
  );
}

export function NoNodes({ of }: { of: Host[] }): JSX.Element {
  return of.length > 0 ? (
    <Empty icon="search" title="No node matches">
      Change the search, or show all nodes.
    </Empty>
  ) : (
    <Empty icon="pools" title="There are no nodes yet">
      Join a machine with <code>berth agent</code>, or give a pool a size.
    </Empty>
  );
}
