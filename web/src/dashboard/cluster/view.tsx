import type { JSX } from "preact";
import { useMemo, useRef } from "preact/hooks";
import type { Booking, Server } from "../../api/types";
import { type Picture, type Size, Surface } from "../../charts/surface";
import { cluster } from "../../live/cluster";
import { type Hosts, UNSEEN } from "../../live/hosts";
import { Segments } from "../../ui/controls";
import { words } from "../../ui/format";
import { Card } from "../../ui/widgets";
import { Awaited } from "../parts/answers";
import { JobPanel, useJob } from "../parts/chosen-job";
import { BookingTip } from "../parts/labels";
import { bookingColors, matching, NodeTools, NoNodes } from "../parts/nodes";
import { route, setParams } from "../route";
import { type Census, takeCensus } from "./census";
import { CELL_SIZES, type Layout, layOut } from "./layout";
import { NodePanel } from "./node";
import { mapPicture, type Spot } from "./picture";
import { Figures, Legend } from "./summary";

function describe({ host, device, booking }: Spot): JSX.Element {
  const { name, state, message, gpus } = host.node;
  const on = ({ seat }: { seat: { devices: number[] } }): boolean =>
    seat.devices.includes(device ?? -1);
  const work = booking ?? host.running.find(on)?.booking ?? host.reserved.find(on)?.booking;
  const idle = host.foreign[device ?? -1] ? "In use by other work" : "Free";
  return (
    <>
      {work ? <BookingTip booking={work} /> : device !== undefined && <strong>{idle}</strong>}
      <div class="muted">
        {name}
        {device !== undefined && ` · GPU ${device} · ${gpus[device]?.type}`}
      </div>
      {state !== "ready" && <div>{[words(state), message].filter(Boolean).join(": ")}</div>}
    </>
  );
}

function pick(spot: Spot | undefined): void {
  const job = spot?.booking?.jobId;
  setParams({ node: spot?.host.node.name, job: job === UNSEEN ? "" : job });
}

function ClusterMap({ hosts, census }: { hosts: Hosts; census: Census }): JSX.Element {
  const { search, zoom, node, job, queue } = route.value.params;
  const shown = useMemo(() => matching(hosts.all, search), [hosts, search]);
  const cell = CELL_SIZES.find((size) => String(size) === zoom);
  const color = bookingColors();
  const last = useRef<{ inputs: unknown[]; layout: Layout } | undefined>(undefined);

  function picture({ width, height }: Size): Picture<Spot> {
    const inputs = [shown, width, height, cell];
    if (!last.current?.inputs.every((input, at) => input === inputs[at])) {
      last.current = { inputs, layout: layOut(width > 0 ? shown : [], width, height, cell) };
    }
    const chosenJob = job ? hosts.find(job) : undefined;
    const ofQueue = queue ? (booking: Booking) => booking.queue === queue : undefined;
    return mapPicture(last.current.layout, {
      color,
      stressed: chosenJob ? (booking) => booking === chosenJob : ofQueue,
      chosenNode: node,
      chosenJob,
      choose: (host) => pick({ host }),
    });
  }

  function rezoom(step: string): void {
    const at = CELL_SIZES.indexOf(last.current?.layout.scale.cell ?? 0) + 3 * Number(step);
    setParams({ zoom: step && CELL_SIZES[Math.max(0, Math.min(at, CELL_SIZES.length - 1))] });
  }

  const zooms: [string, string][] = [
    ["1", "−"],
    ["", "Fit"],
    ["-1", "+"],
  ];
  return (
    <Card
      class="stage"
      tools={
        <>
          <NodeTools />
          <Segments label="Zoom" value={cell ? "own" : ""} options={zooms} onChange={rezoom} />
        </>
      }
    >
      {shown.length === 0 ? (
        <NoNodes of={hosts.all} />
      ) : (
        <Surface
          label={`Map of ${shown.length} nodes, ${census.outOfUse.length} out of use. Arrow keys choose one.`}
          picture={picture}
          describe={describe}
          onPick={pick}
        />
      )}
    </Card>
  );
}

function Choices(props: { caller: Server; hosts: Hosts; census: Census }): JSX.Element {
  const { node, job } = route.value.params;
  const answer = useJob(job);
  return (
    <aside aria-live={node ? "polite" : "off"}>
      {job && <JobPanel answer={answer} />}
      {node && <NodePanel caller={props.caller} name={node} host={props.hosts.byName.get(node)} />}
      {!node && <Legend census={props.census} />}
    </aside>
  );
}

export function ClusterView({ caller }: { caller: Server }): JSX.Element {
  return (
    <Awaited answer={cluster.value}>
      {(hosts) => {
        const census = takeCensus(hosts);
        return (
          <>
            <Figures hosts={hosts} census={census} />
            <div class="split">
              <ClusterMap hosts={hosts} census={census} />
              <Choices caller={caller} hosts={hosts} census={census} />
            </div>
          </>
        );
      }}
    </Awaited>
  );
}
