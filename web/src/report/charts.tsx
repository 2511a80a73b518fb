// The report's charts. Each row has one for each policy, all on the same scales.

import type { ComponentChildren, JSX } from "preact";
import { useMemo } from "preact/hooks";
import type { ChartAxes, PolicyReport, SimulatedRun, SimulationReport } from "../api/types";
import { colorsFor } from "../charts/colors";
import { AXIS_HEIGHT, lanesPicture, tickStep } from "../charts/lanes";
import { type Series, Stack, totals } from "../charts/stack";
import { type Picture, type Size, Surface } from "../charts/surface";
import { count, duration, number } from "../ui/format";
import { ink } from "../ui/theme";
import { Card, Swatch } from "../ui/widgets";
import { pack } from "./packing";

interface Props {
  report: SimulationReport;
  axes: ChartAxes;
}

/** To 1, 2 or 5 times a power of ten. */
function roundUp(value: number): number {
  const power = 10 ** Math.max(0, Math.floor(Math.log10(value)));
  return power * ([1, 2, 5].find((factor) => factor * power >= value) ?? 10);
}

function ChartRow(
  props: Props & {
    title: string;
    note: string;
    legend?: boolean;
    chart: (policy: PolicyReport, at: number) => ComponentChildren;
  },
): JSX.Element {
  const { queues } = props.axes;
  const color = colorsFor(queues);
  return (
    <Card title={props.title} tools={<span class="muted">{props.note}</span>}>
      <div class="body policies">
        {props.report.policies.map((policy, at) => (
          <figure>
            <figcaption>{policy.policy}</figcaption>
            {props.chart(policy, at)}
          </figure>
        ))}
      </div>
      {props.legend && queues.length > 1 && (
        <footer class="legend">
          {queues.map((name) => (
            <span key={name}>
              <Swatch color={color(name)} /> {name}
            </span>
          ))}
        </footer>
      )}
    </Card>
  );
}

function OverTime(
  props: Props & { title: string; of: "allocated" | "waitingJobs"; ceiling?: number },
): JSX.Element {
  const { report, axes, title, of, ceiling } = props;
  const color = colorsFor(axes.queues);
  const seriesOf = ({ charts }: PolicyReport): Series[] =>
    (charts?.queues ?? []).map((each) => ({
      name: each.queue,
      color: color(each.queue),
      values: report.fill ? [0, ...each[of]] : each[of],
    }));
  const top = Math.max(...report.policies.flatMap((policy) => totals(seriesOf(policy))));
  const stepMs = 1000 * axes.step;
  const overTime = {
    step: (at: number) => duration(Math.round(at * stepMs)),
    tickEvery: (fit: number) => tickStep(axes.steps * stepMs, fit) / stepMs,
  };
  const overJobs = {
    step: (at: number) => number(Math.min(Math.round(at * axes.step), report.jobs)),
    tickEvery: (fit: number) => roundUp(report.jobs / fit) / axes.step,
  };
  const note = report.fill
    ? "By the number of jobs offered"
    : "By the time since the first submission";
  return (
    <ChartRow
      {...props}
      legend
      note={ceiling ? `${note}. The dashed line is the capacity` : note}
      chart={(policy) => (
        <Stack
          label={`${title} under ${policy.policy}`}
          shape={axes.steps > 1 || report.fill ? "areas" : "columns"}
          series={seriesOf(policy)}
          top={top}
          ceiling={ceiling}
          {...(report.fill ? overJobs : overTime)}
        />
      )}
    />
  );
}

function Waits(props: Props): JSX.Element {
  const bounds = props.axes.waitBoundsSeconds.map((seconds) => duration(1000 * seconds));
  const top = Math.max(...props.report.policies.flatMap(({ charts }) => charts?.waitCounts ?? []));
  return (
    <ChartRow
      {...props}
      title="How long jobs waited"
      note="Jobs, by the length of their wait"
      chart={({ policy, charts }) => (
        <Stack
          label={`Waits under ${policy}`}
          shape="columns"
          series={[{ name: "Jobs", color: ink.value.accent, values: charts?.waitCounts ?? [] }]}
          step={(at) => (at < bounds.length ? `≤ ${bounds[at]}` : `> ${bounds.at(-1)}`)}
          top={top}
        />
      )}
    />
  );
}

function Runs(props: Props): JSX.Element {
  const { report, axes } = props;
  const capacity = report.capacity[axes.resource] ?? 0;
  const packed = useMemo(
    () => report.policies.map(({ charts }) => pack(charts?.runs ?? [], capacity)),
    [report, capacity],
  );
  const top = packed.flat().reduce((most, { high }) => Math.max(most, high), capacity) || 1;
  const color = colorsFor(axes.queues);
  const byUser = axes.queues.length === 1;
  const axis = {
    from: 1000 * axes.runsFromSeconds,
    to: 1000 * axes.runsUntilSeconds,
    origin: 0,
    tick: duration,
  };

  function picture(at: number, { width, height }: Size): Picture<SimulatedRun> {
    const room = Math.max(height - AXIS_HEIGHT - 10, 0);
    const bars = (packed[at] ?? []).map(({ run, low, high }) => ({
      item: run,
      from: 1000 * run.startSeconds,
      to: 1000 * run.endSeconds,
      top: room * (1 - high / top),
      height: (room * (high - low)) / top,
      color: byUser ? color(run.user) : color(run.queue),
      look: run.evicted ? ("hatched" as const) : ("solid" as const),
      label: run.job,
    }));
    return lanesPicture([{ name: "", height: room, bars: () => bars }], axis, { width, gutter: 0 });
  }

  function describe(run: SimulatedRun): JSX.Element {
    return (
      <>
        <strong>Job {run.job}</strong>
        <div class="muted">
          {[run.queue, run.user, count(run.amount, axes.resource === "gpus" ? "GPU" : "CPU")]
            .filter(Boolean)
            .join(" · ")}
        </div>
        Waited {duration(1000 * (run.startSeconds - run.queuedSeconds))}, and ran{" "}
        {duration(1000 * (run.endSeconds - run.startSeconds))}
        {run.evicted && " until it was evicted"}
      </>
    );
  }

  return (
    <ChartRow
      {...props}
      legend
      title="Timeline"
      note={`From ${duration(axis.from)} to ${duration(axis.to)}. A run is as high as its share of the cluster, ${byUser ? "coloured by user, " : ""}and hatched if it was evicted`}
      chart={({ policy, charts }, at) => (
        <>
          <Surface
            label={`Runs under ${policy}`}
            picture={(size) => picture(at, size)}
            describe={describe}
          />
          {!!charts?.runsLeftOut && (
            <p class="muted">The smallest {count(charts.runsLeftOut, "run")} are left out.</p>
          )}
        </>
      )}
    />
  );
}

export function Charts(props: Props): JSX.Element {
  const { report, axes } = props;
  const grows = report.policies.some(({ allPools }) => allPools);
  const title = `${axes.resource === "gpus" ? "GPUs" : "CPUs"} in use`;
  return (
    <>
      <OverTime
        {...props}
        title={title}
        of="allocated"
        ceiling={grows ? undefined : report.capacity[axes.resource]}
      />
      {!report.fill && <OverTime {...props} title="Waiting jobs" of="waitingJobs" />}
      {!report.fill && <Waits {...props} />}
      {axes.runsUntilSeconds > axes.runsFromSeconds && <Runs {...props} />}
    </>
  );
}
