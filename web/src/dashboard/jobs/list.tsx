// One page of jobs, kept current. It serves the list of all jobs and the tasks of an array.

import type { ComponentChildren, JSX } from "preact";
import { useRef } from "preact/hooks";
import { get, type Query } from "../../api/client";
import type { Job, ListJobsResponse } from "../../api/types";
import { useLive } from "../../live/query";
import { Segments } from "../../ui/controls";
import { count, number } from "../../ui/format";
import { type Column, Table } from "../../ui/widgets";
import { Awaited } from "../parts/answers";
import {
  describeEstimate,
  Elapsed,
  jobNumber,
  QueueName,
  State,
  size,
  When,
  waits,
} from "../parts/labels";
import { href, route, setParams } from "../route";

const PAGE_SIZE = 50;

/** The address names a group by its key, or else gives states as the API takes them. */
const GROUPS: Record<string, string | undefined> = {
  waiting: "queued,held",
  running: "starting,running,stopping",
};

export function StateFilter(): JSX.Element {
  const names = ["waiting", "running", "succeeded", "failed", "cancelled"];
  const titled = names.map((name) => [name, name.charAt(0).toUpperCase() + name.slice(1)] as const);
  return (
    <Segments
      label="State"
      value={route.value.params.state ?? ""}
      options={[["", "All"], ...titled]}
      onChange={(state) => setParams({ state, page: "" })}
    />
  );
}

/** A search may give short pages, so this reads on until it has a whole one. */
async function readPage(query: Query, first: string, stop: AbortSignal): Promise<ListJobsResponse> {
  const jobs: Job[] = [];
  let pageToken = first;
  do {
    const pageSize = PAGE_SIZE - jobs.length;
    const page = await get<ListJobsResponse>("jobs", { ...query, pageSize, pageToken }, stop);
    jobs.push(...page.jobs);
    pageToken = page.nextPageToken;
  } while (pageToken && jobs.length < PAGE_SIZE);
  return { jobs, nextPageToken: pageToken };
}

function tasksOf({ array }: Job): number {
  return Object.values(array ?? {}).reduce((total, indices) => total + indices.count, 0);
}

function note(job: Job): string {
  if (job.estimate) return `${job.message} · starts ${describeEstimate(job.estimate)}`;
  const plain = !job.array && (job.state === "running" || job.state === "succeeded");
  return plain && job.restarts + job.retriesUsed > 0
    ? count(job.restarts + job.retriesUsed, "restart")
    : plain
      ? ""
      : job.message;
}

function columns(ofArray: boolean): (Column<Job> | false)[] {
  return [
    {
      title: "Job",
      class: "name",
      cell: (job) => (
        <a href={href(`jobs/${jobNumber(job.id, job.task)}`)} title={job.name} data-item>
          <span class="muted">{jobNumber(job.id, job.task)}</span> {job.name}
        </a>
      ),
    },
    { title: "State", cell: (job) => <State of={job.state} /> },
    !ofArray && { title: "Queue", cell: (job) => <QueueName name={job.queue} /> },
    !ofArray && { title: "Owner", cell: (job) => job.owner },
    {
      title: "Size",
      class: "number",
      cell: (job) =>
        job.totals && `${job.array ? `${number(tasksOf(job))} × ` : ""}${size(job.totals)}`,
    },
    !ofArray && {
      title: "Submitted",
      class: "number",
      cell: (job) => job.submitTime && <When time={job.submitTime} />,
    },
    { title: "Run time", class: "number", cell: (job) => !waits(job) && <Elapsed {...job} /> },
    {
      title: "Detail",
      class: "wide muted",
      cell: (job) => <span title={note(job)}>{note(job)}</span>,
    },
  ];
}

export function JobList({
  filter,
  empty,
}: {
  filter: Query;
  empty: ComponentChildren;
}): JSX.Element {
  const { state = "", page = "" } = route.value.params;
  const query = { ...filter, state: GROUPS[state] ?? state };
  const answer = useLive(JSON.stringify([query, page]), (stop) => readPage(query, page, stop), {
    everyMs: 10_000,
    on: ({ queue, owner }) =>
      (filter.queue || queue) === queue && (filter.owner || owner) === owner,
    rest: 10,
  });
  // The API pages one way only. A link has no trail, so its "Newer" goes to the first page.
  const trail = useRef(new Map<string, string>());
  const older = answer.data?.nextPageToken;

  function turn(to: string): void {
    setParams({ page: to });
    document.querySelector("main .jobs")?.scrollIntoView({ block: "start" });
  }

  return (
    <div class="jobs" aria-busy={answer.previous !== undefined}>
      <Awaited answer={{ ...answer, data: answer.data ?? answer.previous }}>
        {({ jobs }) =>
          jobs.length > 0 ? (
            <Table columns={columns("array" in filter)} rows={jobs} keyOf={(job) => job.id} />
          ) : (
            empty
          )
        }
      </Awaited>
      {(page || older) && (
        <footer>
          <button
            type="button"
            disabled={!page}
            onClick={() => turn(trail.current.get(page) ?? "")}
          >
            Newer
          </button>
          <button
            type="button"
            disabled={!older}
            onClick={() => {
              trail.current.set(older ?? "", page);
              turn(older ?? "");
            }}
          >
            Older
          </button>
        </footer>
      )}
    </div>
  );
}
