import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { post } from "../../api/client";
import type { Job } from "../../api/types";
import { Dialog } from "../../ui/controls";
import type { Action } from "../parts/answers";
import { hasEnded, waits } from "../parts/labels";

/** `name` is as in the address: a task that has no number yet is reached through its array. */
export function Actions({
  job,
  name,
  action,
}: {
  job: Job;
  name: string;
  action: Action;
}): JSX.Element {
  const [asking, setAsking] = useState(false);
  const [id, index] = name.split("_");
  const act = (verb: string) => () =>
    action.run(() => post(`jobs/${id}/${verb}`, undefined, { index }));
  const again = job.array ? job.state !== "succeeded" && "Run the rest again" : "Run again";
  // One button takes turns, so that it keeps the focus.
  const turns: Partial<Record<Job["state"], [string, string]>> = {
    queued: ["hold", "Hold"],
    held: ["release", "Release"],
  };
  const [verb, title] = hasEnded(job) && again ? ["requeue", again] : (turns[job.state] ?? []);
  return (
    <>
      {verb && (
        <button type="button" onClick={act(verb)}>
          {title}
        </button>
      )}
      {!hasEnded(job) && (
        <button type="button" class="danger" onClick={() => setAsking(true)}>
          Cancel job
        </button>
      )}
      {asking && (
        <Dialog title={`Cancel job ${name}?`} onClose={() => setAsking(false)}>
          <p>
            {job.array && "This cancels all its tasks that have not ended."}
            {!job.array &&
              (waits(job)
                ? "It loses its place in line."
                : "Its replicas are stopped, and work that they have not saved is lost.")}
          </p>
          <form method="dialog">
            <button type="submit">Keep it</button>
            <button type="submit" class="primary danger" onClick={act("cancel")}>
              Cancel it
            </button>
          </form>
        </Dialog>
      )}
    </>
  );
}
