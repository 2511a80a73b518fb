import type { JSX } from "preact";
import { mayActOn } from "../../api/rights";
import type { Server } from "../../api/types";
import { sentence } from "../../ui/format";
import { Card, Empty, Notice } from "../../ui/widgets";
import { Awaited, useAction } from "../parts/answers";
import { type Explained, useJob, Why } from "../parts/chosen-job";
import { describeEstimate, hasEnded, STATE_TONES, State, When, waits } from "../parts/labels";
import { href } from "../route";
import { Actions } from "./actions";
import { Attempts, Ranks } from "./attempts";
import { History, Roles, Summary } from "./details";
import { Output } from "./output";
import { Tasks } from "./tasks";

/** Why it waits, or how it ended. */
function Standing({ job, why }: Explained): JSX.Element | null {
  if (why) {
    const { estimate } = why;
    const start = estimate?.startTime && (
      <span>
        <strong>Starts {describeEstimate(estimate)}</strong>{" "}
        <span class="muted">
          <When time={estimate.startTime} /> · {estimate.promised ? "promised" : "predicted"}
        </span>
      </span>
    );
    return (
      <Card class="panel" title="Why it waits" tools={start}>
        <Why why={why} />
      </Card>
    );
  }
  if (job.state === "running" || job.state === "succeeded" || !job.message) return null;
  const lastLines = job.failure?.lastLines ?? [];
  return (
    <Notice tone={STATE_TONES[job.state]}>
      {sentence(job.message)}
      {lastLines.length > 0 && <pre>{lastLines.join("\n")}</pre>}
    </Notice>
  );
}

function Page(
  props: Explained & { caller: Server; name: string; refresh: () => void },
): JSX.Element {
  const { job, name } = props;
  const action = useAction(props.refresh);
  const allowed = mayActOn(props.caller, job);
  const placed = !hasEnded(job) && !job.array && job.reason !== "array_turn";
  return (
    <>
      <header class="heading">
        <h1>
          <a href={href("jobs")}>Jobs</a> <span class="muted">/ {name}</span> {job.name}
        </h1>
        <State of={job.state} />
        <span class="grow" />
        {placed && !waits(job) && (
          <a class="button" href={href("cluster", { job: job.id })}>
            On the map
          </a>
        )}
        {placed && (
          <a class="button" href={href("timeline", { job: job.id, nodes: "job" })}>
            On the timeline
          </a>
        )}
        {allowed && <Actions job={job} name={name} action={action} />}
      </header>
      {action.failure}
      <div class="split">
        <div class="column">
          {job.warnings.map((warning) => (
            <Notice key={warning} tone="warning">
              {sentence(warning)}
            </Notice>
          ))}
          <Standing {...props} />
          {job.array && <Tasks id={job.id} array={job.array} />}
          {allowed ? (
            <Output job={job} name={name} />
          ) : (
            <Card title="Output">
              <Empty icon="lock" title="You may not read this job's output">
                That takes its owner in the role of a user, or an operator of {job.queue}.
              </Empty>
            </Card>
          )}
          <Ranks job={job} />
          <Attempts job={job} />
        </div>
        <aside>
          <Summary job={job} />
          <Roles job={job} />
          <History job={job} />
        </aside>
      </div>
    </>
  );
}

export function JobView({ caller, name }: { caller: Server; name: string }): JSX.Element {
  const answer = useJob(name);
  return (
    <Awaited answer={answer}>
      {(data) => data && <Page {...data} caller={caller} name={name} refresh={answer.refresh} />}
    </Awaited>
  );
}
