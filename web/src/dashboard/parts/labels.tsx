// How jobs, queues, states and times are named in every view.

import type { JSX } from "preact";
import type { Booking, Estimate, JobState, Task } from "../../api/types";
import { now } from "../../live/connection";
import { UNSEEN } from "../../live/hosts";
import { queueColor } from "../../live/queues";
import { count, duration, moment, relative, sum } from "../../ui/format";
import { Badge, Swatch, type Tone } from "../../ui/widgets";
import { href } from "../route";

export const STATE_TONES: Record<JobState, Tone> = {
  unspecified: "plain",
  queued: "warning",
  held: "plain",
  starting: "accent",
  running: "accent",
  stopping: "accent",
  succeeded: "good",
  failed: "bad",
  cancelled: "plain",
};

export function hasEnded({ state }: { state: JobState }): boolean {
  return state === "succeeded" || state === "failed" || state === "cancelled";
}

export function waits({ state }: { state: JobState }): boolean {
  return state === "queued" || state === "held";
}

export function State({ of }: { of: JobState }): JSX.Element {
  return <Badge tone={STATE_TONES[of]}>{of}</Badge>;
}

/** Of a node that is not ready: whether someone meant that. */
export function nodeTone(state: string): "warning" | "bad" {
  return ["quarantined", "unhealthy", "unreachable", "degraded"].includes(state)
    ? "bad"
    : "warning";
}

/** As the command line takes it. */
export function jobNumber(id: string, task?: Task): string {
  return task ? `${task.array}_${task.index}` : id;
}

export function bookingName({ jobId, task, name }: Booking): string {
  return jobId === UNSEEN ? "A job of another queue" : `${jobNumber(jobId, task)} ${name}`;
}

export function JobLink(props: { id: string; task?: Task; name?: string }): JSX.Element {
  if (props.id === UNSEEN) return <span class="muted">A job of another queue</span>;
  const number = jobNumber(props.id, props.task);
  return (
    <a href={href(`jobs/${number}`)} title={props.name}>
      {number} {props.name}
    </a>
  );
}

export function QueueName({ name }: { name: string }): JSX.Element {
  return (
    <span class="named">
      <Swatch color={queueColor.value(name)} />
      {name}
    </span>
  );
}

/** GPUs if there are any, else CPUs. */
export function size({ gpus, cpu }: { gpus: number; cpu: number }): string {
  return gpus > 0 ? count(gpus, "GPU") : count(cpu, "CPU");
}

export function bookingSize({ seats }: Booking): string {
  return size({ gpus: sum(seats, (seat) => seat.gpus), cpu: sum(seats, (seat) => seat.cpu) });
}

export function clockTime(time: string, exact = false): string {
  return moment(Date.parse(time), now.peek(), exact);
}

/** How far it is from now, as that changes. */
export function When({ time }: { time: string }): JSX.Element {
  return (
    <time dateTime={time} title={clockTime(time, true)}>
      {relative(Date.parse(time), now.value)}
    </time>
  );
}

export function Elapsed(props: { startTime?: string; endTime?: string }): JSX.Element | null {
  if (!props.startTime) return null;
  const end = props.endTime ? Date.parse(props.endTime) : now.value;
  return <>{duration(end - Date.parse(props.startTime))}</>;
}

export function describeEstimate({ startTime, promised }: Estimate): string {
  return startTime ? `${promised ? "by" : "about"} ${clockTime(startTime)}` : "";
}

/** A reservation's start is no promise: the work in its way also has its grace to stop. */
export function BookingTip({ booking }: { booking: Booking }): JSX.Element {
  const { startTime, endTime, state } = booking;
  const start = startTime ? clockTime(startTime) : "when work without a time limit ends";
  const end = endTime ? `${clockTime(endTime)} at the latest` : "it ends: it has no time limit";
  return (
    <>
      <strong>{bookingName(booking)}</strong>
      <div class="muted">
        {[booking.queue, booking.owner, bookingSize(booking), booking.preemptible && "preemptible"]
          .filter(Boolean)
          .join(" · ")}
      </div>
      <div>{state === "queued" ? `Reserved from ${start}` : `Runs until ${end}`}</div>
    </>
  );
}
