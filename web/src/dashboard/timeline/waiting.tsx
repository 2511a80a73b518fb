// The jobs that wait: those with a reservation, and then the newest of the others.

import type { JSX } from "preact";
import { get } from "../../api/client";
import type { ListJobsResponse } from "../../api/types";
import { type Hosts, UNSEEN } from "../../live/hosts";
import { useLive } from "../../live/query";
import { queueColor } from "../../live/queues";
import { Card, Swatch } from "../../ui/widgets";
import { Awaited } from "../parts/answers";
import { bookingName, bookingSize, clockTime, describeEstimate, size } from "../parts/labels";
import { href, hrefWith, route } from "../route";

const MOST_LISTED = 30;

function Entry(props: {
  id: string;
  queue: string;
  name: string;
  start?: string;
  note: string;
}): JSX.Element {
  return (
    <a
      href={hrefWith({ job: props.id, nodes: "job" })}
      aria-current={route.value.params.job === props.id}
      data-item
    >
      <Swatch color={queueColor.value(props.queue)} />
      <span class="grow">{props.name}</span>
      <span class="muted">{props.start}</span>
      <small>{props.note}</small>
    </a>
  );
}

export function Waiting({ hosts }: { hosts: Hosts }): JSX.Element {
  const answer = useLive(
    "waiting",
    (stop) => get<ListJobsResponse>("jobs", { state: "queued", pageSize: MOST_LISTED }, stop),
    { everyMs: 10_000, on: () => true, rest: 20 },
  );
  const reserved = hosts.reservations
    .filter(({ jobId }) => jobId !== UNSEEN)
    .sort((a, b) => (a.startTime ?? "never").localeCompare(b.startTime ?? "never"))
    .slice(0, MOST_LISTED);
  return (
    <Card
      class="panel"
      title="Waiting"
      tools={<a href={href("jobs", { state: "waiting" })}>All</a>}
    >
      <Awaited answer={answer}>
        {({ jobs }) => (
          <div class="list">
            {reserved.map((booking) => (
              <Entry
                key={booking.jobId}
                id={booking.jobId}
                queue={booking.queue}
                name={bookingName(booking)}
                start={booking.startTime && `from ${clockTime(booking.startTime)}`}
                note={`${bookingSize(booking)} · has a reservation`}
              />
            ))}
            {jobs
              .filter(({ id }) => !hosts.find(id))
              .map((job) => (
                <Entry
                  key={job.id}
                  id={job.id}
                  queue={job.queue}
                  name={`${job.id} ${job.name}`}
                  start={job.estimate && describeEstimate(job.estimate)}
                  note={[job.totals && size(job.totals), job.message].filter(Boolean).join(" · ")}
                />
              ))}
            {jobs.length + reserved.length === 0 && <p class="muted">No job is waiting.</p>}
          </div>
        )}
      </Awaited>
    </Card>
  );
}
