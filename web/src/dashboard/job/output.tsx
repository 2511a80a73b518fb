import type { JSX } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import type { Job } from "../../api/types";
import { colorOfNumber } from "../../charts/colors";
import { useOutput } from "../../live/output";
import type { Line } from "../../live/transcript";
import { Field, Select } from "../../ui/controls";
import { sentence } from "../../ui/format";
import { Badge, Card, Empty, Notice } from "../../ui/widgets";
import { Failure } from "../parts/answers";
import { hasEnded, waits } from "../parts/labels";
import { route, setParams } from "../route";

const MOST_CHOICES = 1024;

/** Names a line's replica by what tells it from the job's others. */
function labeller(job: Job): (from: NonNullable<Line["from"]>) => string {
  const roles = job.spec?.roles.length ?? 1;
  const replicas = job.totals?.replicas ?? 1;
  return ({ index, role, rank }) =>
    [job.array && `task ${index}`, roles > 1 && role, replicas > 1 && String(rank)]
      .filter(Boolean)
      .join(" ");
}

/** Lines that have not changed keep their elements, which spares the work of comparing them. */
const rendered = new WeakMap<Line, { text: string; element: JSX.Element }>();

function toElement(line: Line, label: ReturnType<typeof labeller>): JSX.Element {
  const known = rendered.get(line);
  if (known?.text === line.text) return known.element;
  const { from, text } = line;
  const name = from && label(from);
  const element = (
    <div key={line.number} class={from?.stream ?? "remark"}>
      {name && <b style={{ color: colorOfNumber(from.rank + (from.index ?? 0) + 3) }}>{name}</b>}
      <span>{text}</span>
    </div>
  );
  rendered.set(line, { text, element });
  return element;
}

/** It keeps to the end, unless the reader has scrolled up. */
function Terminal({ children }: { children: JSX.Element[] }): JSX.Element {
  const box = useRef<HTMLDivElement>(null);
  const [following, setFollowing] = useState(true);
  const lastTop = useRef(0);
  useLayoutEffect(() => {
    if (!following || !box.current) return;
    box.current.scrollTop = box.current.scrollHeight;
    lastTop.current = box.current.scrollTop;
  });

  function onScroll({ scrollTop, scrollHeight, clientHeight }: HTMLElement): void {
    const atEnd = scrollHeight - scrollTop - clientHeight < 8;
    if (atEnd || scrollTop < lastTop.current) setFollowing(atEnd);
    lastTop.current = scrollTop;
  }

  return (
    <div class="terminal">
      <div
        ref={box}
        role="log"
        aria-label="Output"
        // biome-ignore lint/a11y/noNoninteractiveTabindex: keys scroll it
        tabIndex={0}
        onScroll={(event) => onScroll(event.currentTarget)}
      >
        {children}
      </div>
      {!following && (
        <button type="button" onClick={() => setFollowing(true)}>
          Go to the end
        </button>
      )}
    </div>
  );
}

function Filters({ job }: { job: Job }): JSX.Element {
  const { replica = "", attempt = "", search = "" } = route.value.params;
  const replicas = (job.attempts.at(-1)?.replicas ?? []).slice(0, MOST_CHOICES);
  return (
    <>
      {replicas.length > 1 && (
        <Select
          label="Rank"
          value={replica}
          options={[
            ["", "All ranks"],
            ...replicas.map(({ role, rank }) => [`${role}/${rank}`, `${role} ${rank}`] as const),
          ]}
          onChange={(replica) => setParams({ replica })}
        />
      )}
      {job.attempts.length > 1 && (
        <Select
          label="Attempt"
          value={attempt}
          options={[
            ["", "All attempts"],
            ...job.attempts.map(({ number }) => [`${number}`, `Attempt ${number}`] as const),
          ]}
          onChange={(attempt) => setParams({ attempt })}
        />
      )}
      <Field
        search
        label="Filter lines"
        value={search}
        onChange={(search) => setParams({ search })}
      />
    </>
  );
}

export function Output({ job, name }: { job: Job; name: string }): JSX.Element {
  const { replica, attempt, search = "" } = route.value.params;
  const [id = "", index] = name.split("_");
  const [role, rank] = replica?.split("/") ?? [];
  const revivals = job.history.slice(0, -1).filter(hasEnded).length;
  const { transcript, state, error } = useOutput(id, { index, attempt, role, rank }, revivals);
  const wanted = search.toLowerCase();
  const lines = transcript.lines.filter(
    ({ text }) => !wanted || text.toLowerCase().includes(wanted),
  );
  const label = labeller(job);
  const title = (
    <>
      Output{" "}
      {state === "following" && !waits(job) && !error && <Badge tone="good">Following</Badge>}
    </>
  );

  function body(): JSX.Element {
    if (lines.length > 0) return <Terminal>{lines.map((line) => toElement(line, label))}</Terminal>;
    if (error) return <Failure error={error} />;
    if (state === "loading") return <output class="loading" aria-label="Loading" />;
    if (transcript.lines.length > 0) return <Empty icon="search" title="No line matches" />;
    if (state === "complete") return <Empty icon="jobs" title="It printed nothing" />;
    return (
      <Empty icon="clock" title="No output yet">
        It appears here as the job prints it.
      </Empty>
    );
  }

  return (
    <Card title={title} tools={<Filters job={job} />}>
      {error && !error.passing && lines.length > 0 && (
        <Notice tone="bad">{sentence(error.message)}</Notice>
      )}
      {transcript.cut && (
        <Notice tone="plain">
          These are its last lines. <code>berth logs {name}</code> gives them all.
        </Notice>
      )}
      {body()}
    </Card>
  );
}
