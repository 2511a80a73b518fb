import type { JSX } from "preact";
import { useRef } from "preact/hooks";
import type { Server } from "../../api/types";
import { AXIS_HEIGHT, lanesPicture } from "../../charts/lanes";
import { type Picture, type Size, Surface } from "../../charts/surface";
import { cluster } from "../../live/cluster";
import { now } from "../../live/connection";
import { type Host, type Hosts, shortName, UNSEEN } from "../../live/hosts";
import { Segments, Select } from "../../ui/controls";
import {
  clockTick,
  count,
  HOUR,
  MINUTE,
  moment,
  parseDuration,
  roughDuration,
} from "../../ui/format";
import { ink } from "../../ui/theme";
import { Card } from "../../ui/widgets";
import { Awaited } from "../parts/answers";
import { JobPanel, useJob } from "../parts/chosen-job";
import { BookingTip, size } from "../parts/labels";
import { bookingColors, matching, NodeTools, NoNodes } from "../parts/nodes";
import { route, setParams } from "../route";
import { type Item, type Look, toLane } from "./bars";
import { Fit, wishOf } from "./fit";
import { gapsFor, gapsOf, type Wish } from "./gaps";
import { Waiting } from "./waiting";

const SPANS = ["15m", "1h", "3h", "12h", "2d", "7d"];
/** The part of the width that shows the past. */
const PAST = 0.15;

/** The shortest that shows the start of every reservation, and the end of most work. */
function fittingSpan(hosts: Hosts, time: number): number {
  const ahead = (text?: string): number[] => (text ? [Date.parse(text) - time] : []);
  const ends = [...hosts.running.values()]
    .flatMap(({ endTime }) => ahead(endTime))
    .sort((a, b) => a - b);
  const starts = hosts.reservations.flatMap(({ startTime }) => ahead(startTime));
  const needed = Math.max(
    ends[Math.floor(ends.length * 0.7)] ?? HOUR / 2,
    ...starts.map((start) => 1.25 * start),
  );
  // Steps keep it from changing with every job.
  return (
    10 * MINUTE * 1.5 ** Math.max(0, Math.ceil(Math.log(needed / (10 * MINUTE)) / Math.log(1.5))) ||
    10 * MINUTE
  );
}

function describe({ host, booking, gap }: Item): JSX.Element {
  const time = now.peek();

  return (
    <>
      {booking && <BookingTip booking={booking} />}
      {gap && <strong>{size({ gpus: gap.devices.length, cpu: gap.cpu })} free</strong>}
      {gap && gap.until < Infinity && (
        <div>
          A job of up to {roughDuration(gap.until - gap.from)} fits here
          {gap.from > time + 2000 && ` from ${moment(gap.from, time)}`}, before the reservation at{" "}
          {moment(gap.until, time)}.
        </div>
      )}
      {!booking && !gap && <strong>In use by other work</strong>}
      <div class="muted">{host.node.name}</div>
    </>
  );
}

function choose(item: Item | undefined): void {
  const job = item?.booking?.jobId;
  if (job !== UNSEEN) setParams({ job });
}

/** The chosen job, and those that it waits for. */
type Involved = Set<string>;

function Chart(props: {
  hosts: Hosts;
  shown: Host[];
  involved: Involved;
  wish?: Wish;
}): JSX.Element {
  const { hosts, shown, involved, wish } = props;
  const { job, span } = route.value.params;
  const time = now.value;
  const ahead = parseDuration(span ?? "") || fittingSpan(hosts, time);
  // It opens on the largest reservation, and stays put when a choice is dropped.
  const sought = useRef(
    hosts.reservations.toSorted((a, b) => b.seats.length - a.seats.length)[0]?.jobId,
  );
  sought.current = job ?? sought.current;
  const stressing = [...involved].some((id) => hosts.find(id));
  const look: Omit<Look, "strip"> = {
    now: time,
    ink: ink.value,
    color: bookingColors(),
    emphasis: ({ jobId }) =>
      jobId === job ? "chosen" : stressing && !involved.has(jobId) ? "faded" : undefined,
    wish,
  };

  function picture({ width, height }: Size): Picture<Item> {
    const strip = Math.max(
      3,
      Math.min(Math.floor(((height - AXIS_HEIGHT) / shown.length - 5) / 8.5), 30),
    );
    const lanes = shown.map((host) => toLane(host, { ...look, strip }));
    const letters = shown.reduce((most, { node }) => Math.max(most, shortName(node).length), 10);
    const axis = {
      from: time - (ahead * PAST) / (1 - PAST),
      to: time + ahead,
      now: time,
      origin: new Date(time).setHours(0, 0, 0, 0),
      tick: clockTick,
    };
    const booking = hosts.find(sought.current ?? "");
    const has = ({ running, reserved }: Host): boolean =>
      [...running, ...reserved].some((hold) => hold.booking === booking);
    const focus = booking && {
      key: `${sought.current} ${route.value.params.nodes}`,
      lane: shown.findIndex(has),
    };
    return {
      ...lanesPicture(lanes, axis, { width, gutter: Math.min(letters, 26) * 6.5 + 26, focus }),
      onKey(key) {
        const step = { ArrowDown: 1, ArrowRight: 1, ArrowUp: -1, ArrowLeft: -1 }[key];
        if (!step) return false;
        const holds = shown.flatMap(({ running, reserved }) => [...running, ...reserved]);
        const ids = [...new Set(holds.map(({ booking }) => booking.jobId))].filter(
          (id) => id !== UNSEEN,
        );
        const next = ids[Math.max(0, ids.indexOf(job ?? "") + step)];
        if (next) setParams({ job: next });
        return true;
      },
    };
  }

  const label = `Timeline of ${count(shown.length, "node")}. Arrow keys choose a job.`;
  return <Surface label={label} picture={picture} describe={describe} onPick={choose} />;
}

function Timeline({ caller, hosts }: { caller: Server; hosts: Hosts }): JSX.Element {
  const { params } = route.value;
  const { job, search, span = "" } = params;
  const answer = useJob(job);
  const involved: Involved = new Set(job ? [job, ...(answer.data?.why?.waitsFor ?? [])] : []);
  const wish = wishOf(params);
  const found = matching(hosts.all, search);
  const time = now.peek();
  const hasGap = (host: Host): boolean =>
    gapsOf(host, time).some(({ from, until }) => from === time || until < Infinity);
  const holdsWish = (host: Host): boolean => !!wish && gapsFor(wish, host, time).length > 0;

  // A job with a place of its own is seen there. Another is seen through those that it waits for.
  const own = job && hosts.find(job);
  const bookings = own ? [own] : [...involved].flatMap((id) => hosts.find(id) ?? []);
  const theirs = new Set(bookings.flatMap((booking) => hosts.hostsOf(booking)));
  const scopes: Record<string, [string, (host: Host) => boolean]> = {
    "": ["All nodes", () => true],
    reserved: ["Reserved", (host) => host.reserved.length > 0],
    free: ["With gaps", wish ? holdsWish : hasGap],
    ...(theirs.size > 0 && { job: ["This job's", (host) => theirs.has(host)] }),
  };
  const scope = Object.keys(scopes).find((name) => name === params.nodes) ?? "";
  const shown = found.filter(scopes[scope]?.[1] ?? Boolean);

  const tools = (
    <>
      <NodeTools />
      <Segments
        label="Nodes"
        value={scope}
        options={Object.entries(scopes).map(([name, [title]]) => [name, title])}
        onChange={(nodes) => setParams({ nodes })}
      />
      <Select
        label="Time ahead"
        value={span}
        options={[["", "Fit time"], ...SPANS.map((each) => [each, `Next ${each}`] as const)]}
        onChange={(span) => setParams({ span })}
      />
    </>
  );
  return (
    <div class="split">
      <Card class="stage" tools={tools}>
        {shown.length > 0 ? (
          <Chart hosts={hosts} shown={shown} involved={involved} wish={wish} />
        ) : (
          <NoNodes of={hosts.all} />
        )}
        <footer class="legend">
          <span>
            <span class="swatch solid" /> Running, up to its time limit
          </span>
          <span>
            <span class="swatch hatched accent" /> Reserved for a waiting job
          </span>
          <span>
            <span class="swatch gap" /> A gap that a short job can fill
          </span>
        </footer>
      </Card>
      <aside>
        {job ? (
          <JobPanel answer={answer} />
        ) : (
          <Fit
            caller={caller}
            wish={wish}
            nodes={wish ? found.filter(holdsWish).length : 0}
            untimed={hosts.reservations.some(({ startTime }) => !startTime)}
          />
        )}
        <Waiting hosts={hosts} />
      </aside>
    </div>
  );
}

export function TimelineView({ caller }: { caller: Server }): JSX.Element {
  return (
    <Awaited answer={cluster.value}>
      {(hosts) => <Timeline caller={caller} hosts={hosts} />}
    </Awaited>
  );
}
