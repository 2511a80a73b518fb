// What a job asked for, and what has happened to it.

import type { JSX } from "preact";
import type { Job, Role } from "../../api/types";
import { bytes, count, number, printable, words } from "../../ui/format";
import { Card, Facts } from "../../ui/widgets";
import { clockTime, Elapsed, JobLink, QueueName, STATE_TONES, waits } from "../parts/labels";
import { href } from "../route";

const MOST_TRANSITIONS = 40;

export function Summary({ job }: { job: Job }): JSX.Element {
  const { spec, totals, task } = job;
  const { required, preferred } = spec?.topology ?? {};
  return (
    <Card class="panel" title="Details">
      <Facts
        rows={[
          [
            "Queue",
            <a href={href("jobs", { queue: job.queue })}>
              <QueueName name={job.queue} />
            </a>,
          ],
          ["Owner", <a href={href("jobs", { owner: job.owner })}>{job.owner}</a>],
          ["Array", task && <JobLink id={task.array} />],
          ["Indices", spec?.array],
          ["GPUs", !!totals?.gpus && number(totals.gpus)],
          ["CPUs", totals && number(totals.cpu)],
          ["Memory", !!totals?.memoryBytes && bytes(totals.memoryBytes)],
          ["Time limit", spec?.time ?? "none"],
          ["Run time", !waits(job) && job.startTime && <Elapsed {...job} />],
          ["Exit code", job.exitCode],
          ["Priority", spec?.priority || undefined],
          ["Preemptible", spec?.preemptible && "yes"],
          ["Pool", spec?.pool],
          ["Topology", required ? `one ${required}` : preferred && `one ${preferred}, if it can`],
          ["After", spec?.after.join(", ")],
          ["Retries", !!spec?.retries && `${job.retriesUsed} of ${spec.retries}`],
          ["Restarts", job.restarts || undefined],
          ["Namespace", job.namespace],
          ["Bridge", job.bridge],
        ]}
      />
    </Card>
  );
}

function commandLine({ command, args }: Role): string {
  const quoted = (word: string): string =>
    /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
  return [...command, ...args].map(quoted).join(" ").split("\n").map(printable).join("\n");
}

export function Roles({ job }: { job: Job }): JSX.Element {
  const roles = job.spec?.roles ?? [];
  return (
    <>
      {roles.map((role) => (
        <Card
          key={role.name}
          class="panel"
          title={roles.length > 1 ? `Role ${role.name}` : "What it runs"}
        >
          <Facts
            rows={[
              ["Replicas", number(role.replicas ?? 1)],
              [
                "GPUs of each",
                Number(role.gpus) > 0 && `${role.gpus} ${role.gpuType.join(" or ")}`,
              ],
              ["Image", role.image],
              ["Folder", role.workdir],
            ]}
          />
          {commandLine(role) && <pre>{commandLine(role)}</pre>}
        </Card>
      ))}
    </>
  );
}

export function History({ job }: { job: Job }): JSX.Element {
  const earlier = job.history.length - MOST_TRANSITIONS;
  return (
    <Card class="panel" title="History">
      <ol class="history">
        {job.history
          .slice(-MOST_TRANSITIONS)
          .toReversed()
          .map(({ state, time, reason, message }) => (
            <li class={STATE_TONES[state]}>
              <div class="row">
                <strong class="grow">{state}</strong>
                <span class="muted">{time && clockTime(time, true)}</span>
              </div>
              <span class="muted">{message || words(reason)}</span>
            </li>
          ))}
      </ol>
      {earlier > 0 && <p class="muted">And {count(earlier, "earlier change")}.</p>}
    </Card>
  );
}
