// Each queue's use against its guarantee and its limit.

import type { JSX } from "preact";
import type { Queue } from "../../api/types";
import { leafQueues, queueColor } from "../../live/queues";
import { Select } from "../../ui/controls";
import { amount, number, percent, resourceName, sum } from "../../ui/format";
import { Card, Table } from "../../ui/widgets";
import { QueueName } from "../parts/labels";
import { href, route, setParams } from "../route";

/** A quota names a GPU type by some of the words of the products that it covers. */
function usedOf({ used }: Queue, resource: string): number {
  if (!resource.startsWith("gpus/")) return used[resource] ?? 0;
  const spaced = (key: string): string =>
    ` ${key
      .slice("gpus/".length)
      .toLowerCase()
      .replace(/[^a-z0-9]+/g, " ")} `;
  const covered = Object.keys(used).filter(
    (key) => key.startsWith("gpus/") && spaced(key).includes(spaced(resource)),
  );
  return sum(covered, (key) => used[key] ?? 0);
}

function Bullet(props: {
  queue: Queue;
  resource: string;
  scale: number;
  color: string;
}): JSX.Element {
  const { queue, resource, scale, color } = props;
  const used = usedOf(queue, resource);
  const guarantee = queue.guarantee[resource];
  const limit = queue.limit[resource];
  const at = (value: number): string => percent(value / scale, 2);
  return (
    <div class="bullet" aria-hidden="true">
      <span class="track" style={{ width: at(limit ?? scale) }} />
      <span
        class={guarantee === undefined ? "" : "beyond"}
        style={{ width: at(used), background: color }}
      />
      <span style={{ width: at(Math.min(used, guarantee ?? 0)), background: color }} />
      {guarantee !== undefined && <i class="mark guarantee" style={{ left: at(guarantee) }} />}
      {limit !== undefined && <i class="mark limit" style={{ left: at(limit) }} />}
    </div>
  );
}

export function Quotas({ queues }: { queues: Queue[] }): JSX.Element {
  const quotas = queues.flatMap(({ guarantee, limit }) => Object.keys({ ...guarantee, ...limit }));
  const hasGpus = quotas.includes("gpus") || queues.some(({ used }) => used.gpus);
  const resource = route.value.params.resource ?? (hasGpus ? "gpus" : "cpu");
  const resources = [...new Set(["gpus", "cpu", "memory", ...quotas])];
  const extents = queues.flatMap((queue) => [
    usedOf(queue, resource),
    queue.guarantee[resource] ?? 0,
    queue.limit[resource] ?? 0,
  ]);
  const scale = Math.max(...extents) * 1.04 || 1;
  const leaves = new Set(leafQueues.value);
  const depths = new Map<string, number>();
  for (const { name, parent } of queues) depths.set(name, (depths.get(parent) ?? -1) + 1);
  const figure = (value?: number): JSX.Element | string =>
    value === undefined ? <span class="muted">–</span> : amount(resource, value);
  const jobs = (queue: Queue, state: string, many: number): JSX.Element | string =>
    leaves.has(queue) && many > 0 ? (
      <a href={href("jobs", { queue: queue.name, state })}>{number(many)}</a>
    ) : (
      number(many)
    );

  const tools = (
    <>
      <div class="legend">
        <span>
          <i class="mark guarantee" /> Guarantee
        </span>
        <span>
          <i class="mark limit" /> Limit
        </span>
        <span>
          <span class="swatch solid beyond" /> Beyond the guarantee
        </span>
      </div>
      <Select
        label="Resource"
        value={resource}
        options={resources.map((each) => [each, resourceName(each)])}
        onChange={(resource) => setParams({ resource })}
      />
    </>
  );
  return (
    <Card title="Queues" tools={tools}>
      <Table
        rows={queues}
        keyOf={({ name }) => name}
        columns={[
          {
            title: "Queue",
            class: "name",
            cell: (queue) => (
              <span style={{ paddingLeft: `${18 * (depths.get(queue.name) ?? 0)}px` }}>
                {leaves.has(queue) ? (
                  <a href={href("jobs", { queue: queue.name })} data-item>
                    <QueueName name={queue.name} />
                  </a>
                ) : (
                  <strong>{queue.name}</strong>
                )}
              </span>
            ),
          },
          {
            title: resourceName(resource),
            class: "wide",
            cell: (queue) => (
              <Bullet
                queue={queue}
                resource={resource}
                scale={scale}
                color={leaves.has(queue) ? queueColor.value(queue.name) : "var(--other)"}
              />
            ),
          },
          {
            title: "In use",
            class: "number",
            cell: (queue) => <strong>{figure(usedOf(queue, resource))}</strong>,
          },
          {
            title: "Guarantee",
            class: "number",
            cell: ({ guarantee }) => figure(guarantee[resource]),
          },
          { title: "Limit", class: "number", cell: ({ limit }) => figure(limit[resource]) },
          {
            title: "Running",
            class: "number",
            cell: (queue) => jobs(queue, "running", queue.runningJobs),
          },
          {
            title: "Waiting",
            class: "number",
            cell: (queue) => jobs(queue, "waiting", queue.queuedJobs),
          },
          { title: "Weight", class: "number", cell: ({ weight }) => number(weight) },
          {
            title: "Recent share",
            class: "number",
            cell: ({ recentShare }) => percent(recentShare),
          },
        ]}
      />
    </Card>
  );
}
