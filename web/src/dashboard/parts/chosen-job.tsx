// A job, with the scheduler's account of why it waits.

import type { JSX } from "preact";
import { get } from "../../api/client";
import type { Explanation, Job } from "../../api/types";
import { type LiveAnswer, useLive } from "../../live/query";

import { Icon } from "../../ui/icons";
import { Card, Facts, Message } from "../../ui/widgets";
import { href, hrefWith } from "../route";
import { Awaited } from "./answers";
import {
  describeEstimate,
  Elapsed,
  JobLink,
  jobNumber,
  QueueName,
  State,
  size,
  waits,
} from "./labels";

const MOST_NAMED = 12;

export interface Explained {
  job: Job;
  /** Only while it waits. */
  why?: Explanation;
}

/** `name` is a job's number, or an array's and an index, as in "41_7". With none it loads nothing. */
export function useJob(name: string | undefined): LiveAnswer<Explained | undefined> {
  const [id, index] = name?.split("_") ?? [];
  let own = id;
  let isArray = false;
  return useLive(
    name ?? "",
    async (stop) => {
      if (!id) return undefined;
      const path = `jobs/${encodeURIComponent(id)}`;
      const job = await get<Job>(path, { index }, stop);
      [own, isArray] = [job.id, job.array !== undefined];
      if (!waits(job)) return { job };
      return { job, why: await get<Explanation>(`${path}/why`, { index }, stop) };
    },
    // A task's event does not name its array.
    { everyMs: 3000, on: ({ jobId }) => jobId === id || jobId === own || isArray },
  );
}

export function Why({ why }: { why: Explanation }): JSX.Element {
  const others = [...new Set(why.waitsFor)];
  return (
    <div class="why">
      {why.message.split(/(?<=\.) (?=[A-Z])/).map((part) => (
        <p>{part}</p>
      ))}
      {why.advice.map((advice) => (
        <p key={advice} class="advice">
          <Message text={advice} />
        </p>
      ))}
      {others.length > 0 && (
        <p class="chips">
          <span class="muted">Waits for</span>
          {others.slice(0, MOST_NAMED).map((id) => (
            <JobLink key={id} id={id} />
          ))}
          {others.length > MOST_NAMED && <span>{others.length - MOST_NAMED} more</span>}
        </p>
      )}
    </div>
  );
}

/** Drops a choice from the address. Escape presses it. */
export function Dismiss({ params }: { params: string[] }): JSX.Element {
  const cleared = Object.fromEntries(params.map((name) => [name, ""]));
  return (
    <a class="button bare" href={hrefWith(cleared)} aria-label="Close" title="Close" data-dismiss>
      <Icon name="close" />
    </a>
  );
}

/** The job that is chosen in the map or the timeline. */
export function JobPanel({ answer }: { answer: LiveAnswer<Explained | undefined> }): JSX.Element {
  const job = answer.data?.job;
  return (
    <Card
      class="panel"
      title={job ? job.name || "Unnamed job" : "Job"}
      tools={<Dismiss params={["job"]} />}
    >
      <Awaited answer={answer}>
        {(data) =>
          data && (
            <>
              <Facts
                rows={[
                  ["State", <State of={data.job.state} />],
                  ["Queue", <QueueName name={data.job.queue} />],
                  ["Owner", data.job.owner],
                  ["Size", data.job.totals && size(data.job.totals)],
                  ["Time limit", data.job.spec?.time ?? "none"],
                  ["Starts", data.job.estimate && describeEstimate(data.job.estimate)],
                  ["Has run", !waits(data.job) && data.job.startTime && <Elapsed {...data.job} />],
                ]}
              />
              {data.why && <Why why={data.why} />}
              <a class="button" href={href(`jobs/${jobNumber(data.job.id, data.job.task)}`)}>
                Open job {jobNumber(data.job.id, data.job.task)}
              </a>
            </>
          )
        }
      </Awaited>
    </Card>
  );
}
