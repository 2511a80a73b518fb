// The map's nodes as a table, with those that are out of use first.

import type { JSX } from "preact";
import { cluster } from "../../live/cluster";
import { type Host, useOfGpus } from "../../live/hosts";
import { number, sum } from "../../ui/format";
import { Card, Meter, Table } from "../../ui/widgets";
import { Awaited } from "../parts/answers";
import { describePlace, matching, NodeSearch, NodeState, NoNodes } from "../parts/nodes";
import { href, route } from "../route";

const MOST_NODES = 100;

function Gpus({ host }: { host: Host }): JSX.Element | null {
  const { length } = host.node.gpus;
  const used = sum(useOfGpus(host), Number);
  if (length === 0) return null;
  return (
    <div class="row">
      <Meter parts={[{ share: used / length, color: "var(--accent)" }]} />
      {number(used)} of {length}
    </div>
  );
}

function NodeTable({ all }: { all: Host[] }): JSX.Element {
  const isReady = ({ node }: Host): number => Number(node.state === "ready");
  const found = matching(all, route.value.params.search).toSorted(
    (a, b) => isReady(a) - isReady(b),
  );
  if (found.length === 0) return <NoNodes of={all} />;
  return (
    <>
      <Table
        rows={found.slice(0, MOST_NODES)}
        keyOf={({ node }) => node.name}
        columns={[
          {
            title: "Node",
            class: "name",
            cell: ({ node }) => (
              <a href={href("cluster", { node: node.name })} data-item>
                {node.name}
              </a>
            ),
          },
          { title: "State", cell: ({ node }) => <NodeState node={node} /> },
          { title: "Pool", cell: ({ node }) => node.pool },
          { title: "Place", cell: ({ node }) => describePlace(node) },
          { title: "GPU type", cell: ({ node }) => node.gpus[0]?.type },
          { title: "GPUs in use", cell: (host) => <Gpus host={host} /> },
          { title: "Replicas", class: "number", cell: ({ running }) => running.length },
          {
            title: "Detail",
            class: "wide muted",
            cell: ({ node }) => <span title={node.message}>{node.message}</span>,
          },
        ]}
      />
      {found.length > MOST_NODES && (
        <footer class="muted">Search to see the other {number(found.length - MOST_NODES)}.</footer>
      )}
    </>
  );
}

export function Nodes(): JSX.Element {
  return (
    <Card class="nodes" title="Nodes" tools={<NodeSearch />}>
      <Awaited answer={cluster.value}>{({ all }) => <NodeTable all={all} />}</Awaited>
    </Card>
  );
}
