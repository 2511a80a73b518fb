// Where a short job would fit: by the gaps at a glance, and by the scheduler on request.

import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { post, toApiError } from "../../api/client";
import { maySubmitTo } from "../../api/rights";
import type { JobSpecInput, Server, SubmitJobResponse } from "../../api/types";
import { leafQueues } from "../../live/queues";
import { Field, Select } from "../../ui/controls";
import { count, parseDuration } from "../../ui/format";
import { Card, Notice } from "../../ui/widgets";
import { useAction } from "../parts/answers";
import { Why } from "../parts/chosen-job";
import { route, setParams } from "../route";
import type { Wish } from "./gaps";

/** As the address has it. Unset if it has none, or none that can be read. */
export function wishOf({ gpus, time }: Record<string, string | undefined>): Wish | undefined {
  const ms = parseDuration(time ?? "");
  return ms && /^\d*$/.test(gpus ?? "") ? { gpus: Number(gpus || 1), ms } : undefined;
}

/** A cluster wants an image. Any name will do, since a dry run asks no registry. */
async function dryRun(job: JobSpecInput): Promise<SubmitJobResponse> {
  try {
    return await post("jobs", job, { dryRun: true });
  } catch (cause) {
    if (!toApiError(cause).field.endsWith("image")) throw cause;
    return post("jobs", { ...job, image: "any" }, { dryRun: true });
  }
}

function Ask({ queues, wish }: { queues: string[]; wish: Wish }): JSX.Element {
  const { queue = queues[0] ?? "", time } = route.value.params;
  const job: JobSpecInput = { command: ["true"], gpus: String(wish.gpus), time, queue };
  const question = JSON.stringify(job);
  const [reply, setReply] = useState<SubmitJobResponse & { question: string }>();
  const action = useAction();
  const ask = async (): Promise<void> => setReply({ ...(await dryRun(job)), question });
  const { placement, explanation } =
    reply?.question === question ? reply : ({} as Partial<SubmitJobResponse>);
  return (
    <>
      <div class="row">
        <Select
          label="Queue"
          value={queue}
          options={queues.map((name) => [name, name])}
          onChange={(queue) => setParams({ queue })}
        />
        <button type="button" class="grow" onClick={() => action.run(ask)}>
          Ask the scheduler
        </button>
      </div>
      {action.failure}
      {placement?.[0] ? (
        <Notice tone="good" icon="check">
          It would start now, on {placement[0].node}.
        </Notice>
      ) : (
        explanation && <Why why={explanation} />
      )}
    </>
  );
}

export function Fit(props: {
  caller: Server;
  wish?: Wish;
  nodes: number;
  /** Whether some reservation has no time yet. */
  untimed: boolean;
}): JSX.Element {
  const { gpus = "", time = "" } = route.value.params;
  const { caller, wish, nodes, untimed } = props;
  const queues = leafQueues.value
    .map(({ name }) => name)
    .filter((name) => maySubmitTo(caller, name));
  return (
    <Card class="panel" title="Would a job fit?">
      <div class="row wish">
        <Field label="GPUs" placeholder="1" value={gpus} onChange={(gpus) => setParams({ gpus })} />
        <span class="muted">GPUs for</span>
        <Field
          label="Time"
          placeholder="30m"
          value={time}
          onChange={(time) => setParams({ time })}
        />
      </div>
      {wish ? (
        <p>
          {nodes > 0 ? <strong>{count(nodes, "node")}</strong> : "No node"}{" "}
          {nodes > 1 ? "have" : "has"} such a gap now.{" "}
          {nodes > 0 && (
            <span class="muted">Pools, quotas, CPUs and memory may still keep it out.</span>
          )}{" "}
          {untimed && (
            <span class="muted">
              A short job may also get room that is reserved behind work with no time limit.
            </span>
          )}
        </p>
      ) : (
        <p class="muted">
          {time
            ? "Give whole GPUs, and a time like 45m or 1h30m."
            : "Give a time to see the gaps that hold it."}
        </p>
      )}
      {wish && queues.length > 0 && <Ask queues={queues} wish={wish} />}
    </Card>
  );
}
