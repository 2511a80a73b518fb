// A job's attempts, and the ranks of one of them.

import type { JSX } from "preact";
import { useState } from "preact/hooks";
import type { Job, Replica } from "../../api/types";
import { count, number, words } from "../../ui/format";
import { Badge, Card, Table } from "../../ui/widgets";
import { clockTime, Elapsed } from "../parts/labels";
import { href, hrefWith, route } from "../route";

const RANKS_AT_FIRST = 16;

function Standing({ replica }: { replica: Replica }): JSX.Element {
  const { state, reason, exitCode, signal } = replica;
  if (state !== "ended") return <Badge tone="accent">{state}</Badge>;
  if (reason !== "exited")
    return <Badge tone={reason === "stopped" ? "plain" : "bad"}>{words(reason)}</Badge>;
  return (
    <Badge tone={exitCode === 0 ? "good" : "bad"}>
      {signal ? `signal ${signal}` : `exit ${exitCode}`}
    </Badge>
  );
}

export function Ranks({ job }: { job: Job }): JSX.Element | null {
  const [most, setMost] = useState(RANKS_AT_FIRST);
  const chosen = job.attempts.find(({ number }) => String(number) === route.value.params.attempt);
  const attempt = chosen ?? job.attempts.at(-1);
  if (!attempt) return null;
  const { replicas } = attempt;
  const of = job.attempts.length > 1 ? ` in attempt ${attempt.number}` : "";
  return (
    <Card title="Ranks" tools={<span class="muted">{count(replicas.length, "replica") + of}</span>}>
      <Table
        rows={replicas.slice(0, most)}
        keyOf={({ role, rank }) => `${role}/${rank}`}
        columns={[
          {
            title: "Rank",
            cell: ({ role, rank }) => (
              <a href={hrefWith({ replica: `${role}/${rank}` })} title="Show only its output">
                {role} {rank}
              </a>
            ),
          },
          { title: "State", cell: (replica) => <Standing replica={replica} /> },
          {
            title: "Node",
            cell: ({ node }) => <a href={href("cluster", { node, job: job.id })}>{node}</a>,
          },
          replicas.some(({ devices }) => devices.length > 0) && {
            title: "GPUs",
            cell: ({ devices }) => devices.join(" "),
          },
          {
            title: "Address",
            cell: ({ address, port }) => address && (port ? `${address}:${port}` : address),
          },
          {
            title: "Detail",
            class: "wide muted",
            cell: ({ message, pod }) => <span title={message}>{message || pod}</span>,
          },
        ]}
      />
      {replicas.length > most && (
        <footer>
          <button type="button" onClick={() => setMost(most * 8)}>
            Show more of the other {number(replicas.length - most)}
          </button>
        </footer>
      )}
    </Card>
  );
}

export function Attempts({ job }: { job: Job }): JSX.Element | null {
  if (job.attempts.length === 0) return null;
  return (
    <Card title="Attempts">
      <Table
        rows={job.attempts.toReversed()}
        keyOf={({ number }) => number}
        columns={[
          {
            title: "Attempt",
            cell: ({ number }) => (
              <a href={hrefWith({ attempt: number })} title="Show its output and ranks">
                Attempt {number}
              </a>
            ),
          },
          { title: "Started", cell: ({ startTime }) => startTime && clockTime(startTime, true) },
          { title: "Ran for", class: "number", cell: (attempt) => <Elapsed {...attempt} /> },
          { title: "End", cell: ({ reason }) => words(reason) || "not yet" },
          {
            title: "Detail",
            class: "wide muted",
            cell: ({ message }) => <span title={message}>{message}</span>,
          },
        ]}
      />
    </Card>
  );
}
