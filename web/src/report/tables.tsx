// The report's figures, with a column for each policy.

import type { JSX } from "preact";
import type { PolicyReport, SimulatedFigures, SimulationReport } from "../api/types";
import { duration, number, percent } from "../ui/format";
import { Card, Meter, Table } from "../ui/widgets";

interface Props {
  report: SimulationReport;
}

interface Measure {
  name: string;
  of: (figures: SimulatedFigures, policy: PolicyReport) => number | undefined;
  format: (value: number) => string;
  best: (...values: number[]) => number;
}

function seconds(value: number): string {
  return value < 60 ? `${number(value)}s` : duration(1000 * value);
}

function least(name: string, of: Measure["of"], format = number): Measure {
  return { name, of, format, best: Math.min };
}

function utilisation(name: string, resource: string): Measure {
  const format = (value: number): string => percent(value, 1);
  return {
    name: `${name} utilisation`,
    of: (of) => of.utilisation[resource],
    format,
    best: Math.max,
  };
}

function jobs({ fill }: SimulationReport): Measure {
  return {
    name: fill ? "Jobs placed" : "Jobs run",
    of: (of) => of.jobs,
    format: number,
    best: Math.max,
  };
}

const MEAN_WAIT = least("Mean wait", (of) => of.waitSeconds?.mean, seconds);

const MEASURES: Measure[] = [
  MEAN_WAIT,
  least("Median wait", (of) => of.waitSeconds?.p50, seconds),
  least("90% wait at most", (of) => of.waitSeconds?.p90, seconds),
  least("99% wait at most", (of) => of.waitSeconds?.p99, seconds),
  least("Longest wait", (of) => of.waitSeconds?.max, seconds),
  least("Mean completion time", (of) => of.completionSeconds?.mean, seconds),
  least("Mean bounded slowdown", (of) => of.boundedSlowdown?.mean),
  least("Evictions", (of) => of.waitSeconds && of.evictions),
  utilisation("GPU", "gpus"),
  utilisation("CPU", "cpu"),
  utilisation("Memory", "memory"),
  least("Machine-hours paid for", (_, { allPools }) => allPools?.machineHours),
  least("GPU-hours paid for", (_, { allPools }) => allPools?.paidGpuHours),
  least("Idle GPU-hours", (_, { allPools }) => allPools?.idleGpuHours),
];

interface Row {
  name: string;
  measure: Measure;
  /** One for each policy. */
  values: (number | undefined)[];
}

function Value({ row: { measure, values }, at }: { row: Row; at: number }): JSX.Element {
  const value = values[at];
  if (value === undefined) return <span class="muted">–</span>;
  const known = values.filter((each) => each !== undefined);
  const text = measure.format(value);
  const differ = new Set(known.map(measure.format)).size > 1;
  const best = differ && text === measure.format(measure.best(...known));
  const part = { share: value / Math.max(...known), color: best ? "var(--good)" : "var(--other)" };
  return (
    <div class={best ? "value best" : "value"}>
      <span>{text}</span>
      {differ && <Meter parts={[part]} />}
    </div>
  );
}

function Comparison(props: Props & { title: string; heading: string; rows: Row[] }): JSX.Element {
  const { policies } = props.report;
  const hint = policies.length > 1 && <span class="muted">The best in each row is green</span>;
  return (
    <Card class="comparison" title={props.title} tools={hint}>
      <Table
        rows={props.rows}
        keyOf={({ name }) => name}
        columns={[
          { title: props.heading, cell: ({ name }) => name },
          ...policies.map(({ policy }, at) => ({
            title: policy,
            cell: (row: Row) => <Value row={row} at={at} />,
          })),
        ]}
      />
    </Card>
  );
}

export function Figures({ report }: Props): JSX.Element {
  const rows = [jobs(report), ...MEASURES].map((measure) => ({
    name: measure.name,
    measure,
    values: report.policies.map((policy) => policy.total && measure.of(policy.total, policy)),
  }));
  const given = rows.filter(({ values }) => values.some((value) => value !== undefined));
  return <Comparison report={report} title="Results" heading="Policy" rows={given} />;
}

export function ByQueue({ report }: Props): JSX.Element | null {
  const names = [...new Set(report.policies.flatMap(({ queues }) => Object.keys(queues)))].sort();
  if (names.length < 2) return null;
  const measure = report.fill ? jobs(report) : MEAN_WAIT;
  const rows = names.map((name) => ({
    name,
    measure,
    values: report.policies.map(
      (policy) => policy.queues[name] && measure.of(policy.queues[name], policy),
    ),
  }));
  return (
    <Comparison report={report} title={`${measure.name}, by queue`} heading="Queue" rows={rows} />
  );
}

export function Dropped({ report }: Props): JSX.Element | null {
  const rows = report.policies.flatMap(({ policy, dropped }) =>
    dropped.map((each) => ({ ...each, policy })),
  );
  if (rows.length === 0) return null;
  return (
    <Card title="Jobs that were left out">
      <Table
        rows={rows}
        keyOf={({ policy, cause }) => `${policy} ${cause}`}
        columns={[
          { title: "Policy", cell: ({ policy }) => policy },
          { title: "Jobs", class: "number", cell: ({ count }) => number(count) },
          { title: "Cause", cell: ({ message }) => <span title={message}>{message}</span> },
          { title: "The first", cell: ({ firstJob }) => firstJob },
          {
            title: "Detail",
            class: "wide muted",
            cell: ({ firstDetail }) => <span title={firstDetail}>{firstDetail}</span>,
          },
        ]}
      />
    </Card>
  );
}
