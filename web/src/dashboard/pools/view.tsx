import type { JSX } from "preact";
import { get } from "../../api/client";
import type { Agent, ListAgentsResponse, ListPoolsResponse, Pool } from "../../api/types";
import { useLive } from "../../live/query";
import { Field } from "../../ui/controls";
import { amount, count, number, resourceName, sentence } from "../../ui/format";
import { Badge, Card, Empty, Facts, Meter, Notice, Table } from "../../ui/widgets";
import { Awaited } from "../parts/answers";
import { When } from "../parts/labels";
import { href, route, setParams } from "../route";
import { Nodes } from "./nodes";

const MOST_AGENTS = 20;

function Use({ pool, resource }: { pool: Pool; resource: string }): JSX.Element | null {
  const capacity = pool.capacity[resource] ?? 0;
  const pending = pool.pending[resource] ?? 0;
  const used = capacity - (pool.free[resource] ?? 0);
  if (capacity + pending === 0) return null;
  return (
    <div class="use">
      <div class="row">
        <span class="grow muted">{resourceName(resource)}</span>
        <strong>{amount(resource, used)}</strong>
        <span class="muted">
          of {amount(resource, capacity)}
          {pending > 0 && `, and ${amount(resource, pending)} coming`}
        </span>
      </div>
      <Meter parts={[{ share: used / (capacity + pending), color: "var(--accent)" }]} />
    </div>
  );
}

function PoolCard({ pool }: { pool: Pool }): JSX.Element {
  const tone = pool.health === "healthy" ? "good" : pool.health === "degraded" ? "warning" : "bad";
  const title = (
    <a href={href("cluster", { search: pool.name })} data-item>
      {pool.name}
    </a>
  );
  return (
    <Card class="panel" title={title} tools={<Badge tone={tone}>{pool.health}</Badge>}>
      {pool.message && <Notice tone={tone}>{sentence(pool.message)}</Notice>}
      {["gpus", "cpu", "memory"].map((resource) => (
        <Use key={resource} pool={pool} resource={resource} />
      ))}
      <Facts
        rows={[
          ["Ready nodes", `${number(pool.readyNodes)} of ${number(pool.nodes)}`],
          ["On their way", pool.pendingNodes > 0 && count(pool.pendingNodes, "node")],
          ["Running jobs", number(pool.runningJobs)],
          ["GPU types", pool.gpuTypes.join(", ")],
          [
            "Size",
            pool.provider ? `up to ${count(pool.maxNodes, "node")}, by ${pool.provider}` : "fixed",
          ],
          ["Priority", pool.priority],
          ["Preemptible", pool.preemptible && "yes"],
          ["Takes", pool.requiresSelector && "only jobs that name it"],
        ]}
      />
    </Card>
  );
}

function Agents({ agents }: { agents: Agent[] }): JSX.Element {
  const { agent: search = "" } = route.value.params;
  const works = (agent: Agent): boolean => agent.connected && !agent.problem;
  const found = agents
    .filter(({ name, pool }) => `${name} ${pool}`.toLowerCase().includes(search.toLowerCase()))
    .sort((a, b) => Number(works(a)) - Number(works(b)));
  const state = (agent: Agent): JSX.Element =>
    works(agent) ? (
      <Badge tone="good">working</Badge>
    ) : agent.connected ? (
      <Badge tone="warning">troubled</Badge>
    ) : (
      <Badge tone="bad">disconnected</Badge>
    );
  return (
    <Card
      title="Agents"
      tools={
        <Field
          label="Search agents"
          value={search}
          onChange={(search) => setParams({ agent: search })}
        />
      }
    >
      {found.length === 0 ? (
        <Empty icon="search" title="No agent matches" />
      ) : (
        <Table
          rows={found.slice(0, MOST_AGENTS)}
          keyOf={({ name }) => name}
          columns={[
            { title: "Agent", class: "name", cell: ({ name }) => name },
            { title: "State", cell: state },
            { title: "Pool", cell: ({ pool }) => pool },
            { title: "Kind", cell: ({ kind }) => kind },
            { title: "Version", cell: ({ version }) => version },
            {
              title: "Ready nodes",
              class: "number",
              cell: (agent) => `${agent.readyNodes} of ${agent.nodes}`,
            },
            {
              title: "Free GPUs",
              class: "number",
              cell: (agent) => `${number(agent.freeGpus)} of ${number(agent.gpus)}`,
            },
            { title: "Jobs", class: "number", cell: ({ runningJobs }) => runningJobs },
            {
              title: "Last heard",
              class: "number",
              cell: ({ heartbeatTime }) => heartbeatTime && <When time={heartbeatTime} />,
            },
            {
              title: "Detail",
              class: "wide muted",
              cell: ({ problem }) => <span title={problem}>{problem}</span>,
            },
          ]}
        />
      )}
      {found.length > MOST_AGENTS && (
        <footer class="muted">Search to see the other {number(found.length - MOST_AGENTS)}.</footer>
      )}
    </Card>
  );
}

async function load(stop: AbortSignal): Promise<ListPoolsResponse & ListAgentsResponse> {
  const pools = await get<ListPoolsResponse>("pools", {}, stop);
  return { ...pools, ...(await get<ListAgentsResponse>("agents", {}, stop)) };
}

export function PoolsView(): JSX.Element {
  const answer = useLive("pools", load, { everyMs: 3000, on: ({ pool }) => pool !== "", rest: 20 });
  return (
    <Awaited answer={answer}>
      {({ pools, agents }) => (
        <>
          <div class="pools">
            {pools.map((pool) => (
              <PoolCard key={pool.name} pool={pool} />
            ))}
          </div>

          {agents.length > 0 && <Agents agents={agents} />}
          <Nodes />
        </>
      )}
    </Awaited>
  );
}
