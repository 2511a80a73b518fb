import type { JSX } from "preact";
import type { Query } from "../../api/client";
import type { Server } from "../../api/types";
import { leafQueues } from "../../live/queues";
import { Field, Select } from "../../ui/controls";
import { Card, Empty, Notice } from "../../ui/widgets";
import { href, route, setParams } from "../route";
import { JobList, StateFilter } from "./list";

function refilter(changes: Query): void {
  setParams({ ...changes, page: "" });
}

export function JobsView({ caller }: { caller: Server }): JSX.Element {
  const { search = "", queue = "", owner = "", state, page } = route.value.params;
  const mine = owner === caller.user;
  const number = /^#?(\d+(_\d+)?)$/.exec(search.trim())?.[1];
  const tools = (
    <>
      <Field
        search
        label="Search jobs"
        placeholder="Name or number"
        value={search}
        onChange={(search) => refilter({ search })}
      />
      <StateFilter />
      <span class="grow" />
      <Select
        label="Queue"
        value={queue}
        options={[["", "All queues"], ...leafQueues.value.map(({ name }) => [name, name] as const)]}
        onChange={(queue) => refilter({ queue })}
      />
      <Field label="Owner" value={owner} onChange={(owner) => refilter({ owner })} />
      <button
        type="button"
        aria-pressed={mine}
        onClick={() => refilter({ owner: mine ? "" : caller.user })}
      >
        Mine
      </button>
    </>
  );
  const empty =
    search || queue || owner || state || page ? (
      <Empty icon="search" title="No job matches">
        <a href={href("jobs")}>Clear the filters</a> to see all jobs.
      </Empty>
    ) : (
      <Empty icon="jobs" title="There are no jobs yet">
        Start one with <code>berth run -- echo hello</code>, and it appears here at once.
      </Empty>
    );
  return (
    <Card tools={tools}>
      {number && (
        <Notice tone="plain" icon="search">
          <a href={href(`jobs/${number}`)} data-item>
            Open job {number}
          </a>
        </Notice>
      )}
      <JobList filter={{ search: search.trim(), queue, owner: owner.trim() }} empty={empty} />
    </Card>
  );
}
