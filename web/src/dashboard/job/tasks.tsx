import type { JSX } from "preact";
import type { Array as ArrayStatus } from "../../api/types";
import { number, sum } from "../../ui/format";
import { Card, Empty, Meter, Swatch } from "../../ui/widgets";
import { JobList, StateFilter } from "../jobs/list";

const COLORS = {
  succeeded: "var(--good)",
  failed: "var(--bad)",
  cancelled: "var(--other)",
  running: "var(--accent)",
  waiting: "var(--idle)",
};

export function Tasks({ id, array }: { id: string; array: ArrayStatus }): JSX.Element {
  const groups = Object.entries(COLORS).map(([name, color]) => ({
    name,
    color,
    ...(array[name as keyof typeof COLORS] ?? { count: 0, list: "" }),
  }));
  const all = sum(groups, ({ count }) => count);
  const empty = (
    <Empty icon="jobs" title="No task to show">
      An index is listed once its turn nears.
    </Empty>
  );
  return (
    <Card class="tasks" title="Tasks" tools={<StateFilter />}>
      <div class="body">
        <Meter parts={groups.map(({ count, color }) => ({ share: count / all, color }))} />
        <div class="legend">
          {groups.map(({ name, color, count, list }) => (
            <span key={name} title={list}>
              <Swatch color={color} /> {number(count)} {name}
            </span>
          ))}
        </div>
      </div>
      <JobList filter={{ array: id }} empty={empty} />
    </Card>
  );
}
