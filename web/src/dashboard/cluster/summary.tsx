// The figures above the map, and the legend beside it.

import type { JSX } from "preact";
import type { Hosts } from "../../live/hosts";
import { leafQueues, queueColor } from "../../live/queues";
import { number, percent, resourceName, sum } from "../../ui/format";
import { Card, Meter, Stat, Swatch } from "../../ui/widgets";
import { QueueName } from "../parts/labels";
import { NodeState } from "../parts/nodes";
import { hrefWith, route } from "../route";
import type { Census } from "./census";

const MOST_LISTED = 50;

/** Pods may name a queue that the config lacks. */
function queuesOf({ byQueue }: Census): string[] {
  return [...new Set([...leafQueues.value.map(({ name }) => name), ...byQueue.keys()])].filter(
    Boolean,
  );
}

export function Figures({ hosts, census }: { hosts: Hosts; census: Census }): JSX.Element {
  const { total, used, free, byQueue, outOfUse } = census;
  const name = resourceName(census.resource);
  const queues = leafQueues.value;
  const parts = queuesOf(census)
    .concat("")
    .map((queue) => ({
      share: (byQueue.get(queue) ?? 0) / total,
      color: queue ? queueColor.value(queue) : "var(--other)",
    }));
  return (
    <div class="stats">
      <Stat
        label={`${name} in use`}
        value={percent(used / total)}
        note={`${number(used > 100 ? Math.round(used) : used)} of ${number(total)}`}
      >
        <Meter parts={parts} />
      </Stat>
      <Stat label={`Free ${name}`} value={number(free)} />
      <Stat label="Running jobs" value={number(sum(queues, (queue) => queue.runningJobs))} />
      <Stat
        label="Waiting jobs"
        value={number(sum(queues, (queue) => queue.queuedJobs))}
        note={hosts.reservations.length > 0 ? `(${hosts.reservations.length} reserved)` : ""}
      />
      <Stat
        label="Ready nodes"
        value={number(hosts.all.length - outOfUse.length)}
        note={`of ${number(hosts.all.length)}`}
      />
    </div>
  );
}

export function Legend({ census }: { census: Census }): JSX.Element {
  const { queue: stressed, color } = route.value.params;
  const { byQueue, outOfUse } = census;
  const others = byQueue.get("");

  return (
    <>
      <Card
        class="panel"
        title="Queues"
        tools={<span class="muted">{resourceName(census.resource)}</span>}
      >
        <div class="list">
          {queuesOf(census).map((name) => (
            <a
              key={name}
              href={hrefWith({ queue: name === stressed ? "" : name })}
              aria-current={name === stressed}
              data-item
            >
              <span class="grow">{color === "job" ? name : <QueueName name={name} />}</span>
              {number(byQueue.get(name) ?? 0)}
            </a>
          ))}
          {others && (
            <div title="Of queues that you do not see, or of other schedulers">
              <Swatch color="var(--other)" />
              <span class="grow">Other work</span>
              {number(others)}
            </div>
          )}
        </div>
        <div class="legend">
          <span>
            <span class="swatch free" /> Free
          </span>
          <span>
            <span class="swatch kept" /> Reserved
          </span>
          <span>
            <span class="swatch hatched warning" /> Drained
          </span>
          <span>
            <span class="swatch hatched bad" /> Faulty
          </span>
        </div>
      </Card>
      {outOfUse.length > 0 && (
        <Card class="panel" title="Out of use" tools={<span class="muted">{outOfUse.length}</span>}>
          <div class="list">
            {outOfUse.slice(0, MOST_LISTED).map(({ node }) => (
              <a key={node.name} href={hrefWith({ node: node.name })} data-item>
                <span class="grow">{node.name}</span>
                <NodeState node={node} />
                {node.message && <small>{node.message}</small>}
              </a>
            ))}
          </div>
          {outOfUse.length > MOST_LISTED && (
            <p class="muted">Search for a state to see the rest.</p>
          )}
        </Card>
      )}
    </>
  );
}
