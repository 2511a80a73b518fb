// Hours of GPUs or CPUs in each day, week or month.

import type { JSX } from "preact";
import { get } from "../../api/client";
import type { GetUsageResponse, Usage } from "../../api/types";
import { colorsFor } from "../../charts/colors";
import { type Series, Stack, totals } from "../../charts/stack";
import { now } from "../../live/connection";
import { useLive } from "../../live/query";
import { queueColor } from "../../live/queues";
import { Segments } from "../../ui/controls";
import { DAY, number, percent, sum } from "../../ui/format";
import { ink } from "../../ui/theme";
import { Card, Empty, Swatch } from "../../ui/widgets";
import { Awaited } from "../parts/answers";
import { route, setParams } from "../route";

const MOST_SERIES = 12;

/** The first day of each period that is shown, in UTC as the server counts. */
function periodsOf(unit: string, today: Date): Date[] {
  const last = (length: number, start: (back: number) => number): Date[] =>
    Array.from({ length }, (_, at) => new Date(start(length - 1 - at)));
  if (unit === "month")
    return last(12, (back) => Date.UTC(today.getUTCFullYear(), today.getUTCMonth() - back));
  const monday = today.getTime() - ((today.getUTCDay() + 6) % 7) * DAY;
  return unit === "week"
    ? last(13, (back) => monday - 7 * back * DAY)
    : last(30, (back) => today.getTime() - back * DAY);
}

function toSeries(
  usage: Usage[],
  keys: string[],
  by: "queue" | "user",
  hours: "gpuHours" | "cpuHours",
): Series[] {
  const values = new Map<string, number[]>();
  for (const row of usage) {
    if (row[hours] === 0 || !keys.includes(row.period)) continue;
    const own = values.get(row[by]) ?? keys.map(() => 0);
    own[keys.indexOf(row.period)] = row[hours];
    values.set(row[by], own);
  }
  const all = [...values]
    .map(([name, values]) => ({ name, values, total: sum(values, Number) }))
    .sort((a, b) => b.total - a.total);
  const rest = all.length > MOST_SERIES ? all.splice(MOST_SERIES - 1) : [];
  const color = by === "queue" ? queueColor.value : colorsFor(all.map(({ name }) => name).sort());
  const series = all.map(({ name, values }) => ({ name, values, color: color(name) }));
  return rest.length > 0
    ? [...series, { name: `${rest.length} others`, values: totals(rest), color: ink.value.other }]
    : series;
}

export function UsageChart(): JSX.Element {
  const { params } = route.value;
  const by = params.by === "user" ? "user" : "queue";
  const unit = params.period === "week" || params.period === "month" ? params.period : "day";
  const periods = periodsOf(unit, new Date(now.peek()));
  const keys = periods.map((start) => start.toISOString().slice(0, unit === "month" ? 7 : 10));
  const query = { by: `${by},${unit}`, since: periods[0]?.toISOString().slice(0, 10) };
  const answer = useLive(
    JSON.stringify(query),
    (stop) => get<GetUsageResponse>("usage", query, stop),
    { everyMs: 15_000, rest: 20 },
  );
  const usage = answer.data?.usage ?? [];
  const of =
    params.hours ?? (usage.length > 0 && usage.every((row) => row.gpuHours === 0) ? "cpu" : "gpu");
  const series = toSeries(usage, keys, by, of === "cpu" ? "cpuHours" : "gpuHours");
  const all = sum(totals(series), Number);
  const date = new Intl.DateTimeFormat("en", {
    timeZone: "UTC",
    month: "short",
    ...(unit === "month" ? { year: "numeric" } : { day: "numeric" }),
  });
  const what = `${of === "cpu" ? "CPU" : "GPU"}-hours`;

  const tools = (
    <>
      <Segments
        label="Hours"
        value={of}
        options={[
          ["gpu", "GPU-hours"],
          ["cpu", "CPU-hours"],
        ]}
        onChange={(hours) => setParams({ hours })}
      />
      <Segments
        label="Group"
        value={by}
        options={[
          ["queue", "By queue"],
          ["user", "By user"],
        ]}
        onChange={(by) => setParams({ by })}
      />
      <Segments
        label="Period"
        value={unit}
        options={[
          ["day", "Days"],
          ["week", "Weeks"],
          ["month", "Months"],
        ]}
        onChange={(period) => setParams({ period })}
      />
    </>
  );
  return (
    <Card class="usage" title="Use over time" tools={tools}>
      <Awaited answer={answer}>
        {() =>
          series.length === 0 ? (
            <Empty icon="queues" title={`No ${what} in the last ${periods.length} ${unit}s`}>
              Jobs count here for as long as they hold their room.
            </Empty>
          ) : (
            <div class="split body">
              <Stack
                label={`${what} in each ${unit}, by ${by}`}
                series={series}
                shape="columns"
                step={(at) => date.format(periods[at])}
              />
              <div class="list">
                <h3>
                  {what} in {periods.length} {unit}s (UTC)
                </h3>
                {series.map(({ name, color, values }) => (
                  <div key={name}>
                    <Swatch color={color} />
                    <span class="grow">{name}</span>
                    {number(sum(values, Number))}
                    <span class="muted share">{percent(sum(values, Number) / all)}</span>
                  </div>
                ))}
              </div>
            </div>
          )
        }
      </Awaited>
    </Card>
  );
}
