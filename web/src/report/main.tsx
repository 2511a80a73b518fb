// The page of `berth simulate --report`. Its data stands in the page itself.

import "../styles/base.css";
import "../styles/widgets.css";
import "../styles/controls.css";
import "../styles/charts.css";
import "../styles/report.css";
import { type JSX, render } from "preact";
import type { SimulationReport } from "../api/types";
import { ThemeButton } from "../ui/controls";
import { bytes, count } from "../ui/format";
import { Logo } from "../ui/widgets";
import { Charts } from "./charts";
import { ByQueue, Dropped, Figures } from "./tables";

function describeInputs({ jobs, nodes, capacity, policies, fill }: SimulationReport): string {
  const pools = Object.keys(policies[0]?.pools ?? {}).length;
  const parts = [
    `${count(jobs, "job")} ${fill ? "offered one at a time" : "replayed"}`,
    nodes > 0 && count(nodes, "node"),
    capacity.gpus && count(capacity.gpus, "GPU"),
    capacity.cpu && count(capacity.cpu, "CPU"),
    capacity.memory && `${bytes(capacity.memory)} of memory`,
    pools > 0 && count(pools, "sized pool"),
  ];
  return parts.filter(Boolean).join(" · ");
}

function Report({ report }: { report: SimulationReport }): JSX.Element {
  return (
    <main class="report">
      <div class="row">
        <Logo />
        <span class="grow" />
        <ThemeButton />
      </div>
      <header>
        <h1>{document.title}</h1>
        <p class="muted">{describeInputs(report)}</p>
      </header>
      <Figures report={report} />
      {report.axes && report.axes.steps > 0 && <Charts report={report} axes={report.axes} />}
      <ByQueue report={report} />
      <Dropped report={report} />
    </main>
  );
}

const report: SimulationReport = JSON.parse(document.getElementById("report")?.textContent ?? "");
document.title = `Simulation of ${report.axes?.trace || "a trace"}`;
render(<Report report={report} />, document.body.appendChild(document.createElement("div")));
