import type { JSX } from "preact";
import { queues } from "../../live/queues";
import { Awaited } from "../parts/answers";
import { Quotas } from "./quotas";
import { UsageChart } from "./usage";

export function QueuesView(): JSX.Element {
  return (
    <Awaited answer={queues.value}>
      {(all) => (
        <>
          <Quotas queues={all} />
          <UsageChart />
        </>
      )}
    </Awaited>
  );
}
