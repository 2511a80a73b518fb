// The node that is chosen on the map.

import type { JSX } from "preact";
import { useRef, useState } from "preact/hooks";
import { post } from "../../api/client";
import { mayDrain } from "../../api/rights";
import type { Node, Server } from "../../api/types";
import { rereadCluster } from "../../live/cluster";
import { type Hold, type Host, useOfGpus } from "../../live/hosts";
import { Dialog } from "../../ui/controls";
import { amount, number, sentence, sum } from "../../ui/format";
import { Card, Empty, Facts, Notice, Swatch } from "../../ui/widgets";
import { useAction } from "../parts/answers";
import { Dismiss } from "../parts/chosen-job";
import { clockTime, JobLink, nodeTone, size } from "../parts/labels";
import { bookingColors, describePlace, NodeState } from "../parts/nodes";

function Drain({ node }: { node: Node }): JSX.Element {
  const [asking, setAsking] = useState(false);
  const reason = useRef<HTMLInputElement>(null);
  const action = useAction(rereadCluster);
  const path = `nodes/${encodeURIComponent(node.name)}`;
  const drain = (): unknown =>
    action.run(() => post(`${path}/drain`, { reason: reason.current?.value }));
  return (
    <>
      {action.failure}
      {node.state === "drained" || node.state === "quarantined" ? (
        <button type="button" onClick={() => action.run(() => post(`${path}/resume`))}>
          Resume
        </button>
      ) : (
        <button type="button" onClick={() => setAsking(true)}>
          Drain…
        </button>
      )}
      {asking && (
        <Dialog title={`Drain ${node.name}?`} onClose={() => setAsking(false)}>
          <p>It takes no new work until it is resumed. Its jobs run to their end.</p>
          <form method="dialog" onSubmit={drain}>
            <input ref={reason} class="grow" type="text" aria-label="Reason" placeholder="Reason" />
            <button type="button" onClick={() => setAsking(false)}>
              Back
            </button>
            <button type="submit" class="primary">
              Drain
            </button>
          </form>
        </Dialog>
      )}
    </>
  );
}

function Holds({ title, holds }: { title: string; holds: Hold[] }): JSX.Element | null {
  const color = bookingColors();
  if (holds.length === 0) return null;
  const bookings = [...new Set(holds.map(({ booking }) => booking))];
  return (
    <div class="list">
      <h3>{title}</h3>
      {bookings.map((booking) => {
        const seats = holds.filter((hold) => hold.booking === booking).map(({ seat }) => seat);
        const devices = [...new Set(seats.flatMap((seat) => seat.devices))];
        const held = size({
          gpus: sum(seats, (seat) => seat.gpus),
          cpu: sum(seats, (seat) => seat.cpu),
        });
        return (
          <div>
            <Swatch color={color(booking)} />
            <span class="grow">
              <JobLink id={booking.jobId} task={booking.task} name={booking.name} />
            </span>
            <span class="muted" title={devices.length > 0 ? `Devices ${devices.join(", ")}` : ""}>
              {held}
            </span>
          </div>
        );
      })}
    </div>
  );
}

export function NodePanel(props: { caller: Server; name: string; host?: Host }): JSX.Element {
  const { host } = props;
  const node = host?.node;
  const use = (resource: string): string => {
    const all = node?.capacity[resource] ?? 0;
    return `${amount(resource, all - (node?.free[resource] ?? 0))} of ${amount(resource, all)}`;
  };
  return (
    <Card class="panel" title={props.name} tools={<Dismiss params={["node", "job"]} />}>
      {host && node ? (
        <>
          {node.message && (
            <Notice tone={nodeTone(node.state)}>
              {sentence(node.message)} {node.until && `Until ${clockTime(node.until)}.`}
            </Notice>
          )}
          <Facts
            rows={[
              ["State", <NodeState node={node} />],
              ["Pool", node.pool],
              ["Agent", node.agent],
              ["Place", describePlace(node)],
              ["GPU type", [...new Set(node.gpus.map(({ type }) => type))].join(", ")],
              [
                "GPUs",
                node.gpus.length > 0 &&
                  `${number(sum(useOfGpus(host), (share) => share))} of ${node.gpus.length}`,
              ],
              ["CPUs", use("cpu")],
              ["Memory", use("memory")],
              ["Taints", node.taints.map(({ key, effect }) => `${key}:${effect}`).join(", ")],
            ]}
          />
          <Holds title="Running" holds={host.running} />
          <Holds title="Reserved for" holds={host.reserved} />
          {mayDrain(props.caller) && <Drain key={node.name} node={node} />}
        </>
      ) : (
        <Empty icon="search" title="There is no such node" />
      )}
    </Card>
  );
}
