#!/usr/bin/python3
"""What each view of the dashboard costs in Chromium, on a small and on a large `berth demo`."""

import argparse
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from harness.browser import Browser  # noqa: E402
from harness.demo import Demo, serve  # noqa: E402
from harness.processes import cpu_seconds  # noqa: E402

# Each has its route, and what is there once it has loaded.
VIEWS = {
    "map": ("cluster", "canvas[width]"),
    "timeline": ("timeline", "canvas[width]"),
    "jobs": ("jobs", "tbody tr"),
    "search, no match": ("jobs?search=none-such", ".empty"),
    "queues": ("queues", "canvas"),
    "pools": ("pools", ".nodes tbody tr"),
}

# The second frame begins once the first has been drawn.
AWAIT_DRAWN = """
const [selector, done] = arguments;
const look = () => requestAnimationFrame(
    document.querySelector(selector) ? () => done(performance.now()) : look);
look();
"""
NOTE_TASKS = """
window.longest = 0;
performance.setResourceTimingBufferSize(1e6);
performance.clearResourceTimings();
new PerformanceObserver((tasks) => {
  for (const task of tasks.getEntries()) window.longest = Math.max(window.longest, task.duration);
}).observe({type: "longtask"});
"""
BYTES = "return performance.getEntriesByType('resource').reduce((n, e) => n + e.transferSize, 0)"


def page_cost(browser: Browser) -> dict[str, float]:
    metrics = browser.devtools("Performance.getMetrics")["metrics"]
    return {metric["name"]: metric["value"] for metric in metrics}


def measure(browser: Browser, demo: Demo, route: str, drawn: str, seconds: float) -> list[float]:
    loads = []
    for _ in range(3):
        browser.open(f"http://{demo.rest.address}/#/{route}")
        loads.append(browser.driver.execute_async_script(AWAIT_DRAWN, drawn))
    browser.devtools("Performance.enable")
    browser.run(NOTE_TASKS)
    page, server = page_cost(browser), cpu_seconds(demo.process.pid)
    time.sleep(seconds)
    server = cpu_seconds(demo.process.pid) - server
    busy = page_cost(browser)["ProcessTime"] - page["ProcessTime"]
    browser.devtools("HeapProfiler.collectGarbage")
    return [
        sorted(loads)[1],
        100 * busy / seconds,
        browser.run("return longest"),
        page_cost(browser)["JSHeapUsedSize"] / 2**20,
        browser.run(BYTES) / seconds / 1000,
        100 * server / seconds,
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=5000, help="of the large cluster")
    parser.add_argument("--jobs", type=int, default=100_000, help="in its history")
    parser.add_argument("--seconds", type=float, default=30, help="for which each view is watched")
    options = parser.parse_args()

    print(
        "Load: the median of 3, from navigation until it is drawn. The rest: while it is watched."
    )
    print("CPU is a part of one core. A longest task of 0 was under 50 ms.")
    columns = ["load ms", "page CPU %", "longest ms", "heap MiB", "kB/s", "server CPU %"]
    sizes: list[list[str | int]] = [[], ["--nodes", options.nodes, "--jobs", options.jobs]]
    for flags in sizes:
        with serve(*flags) as demo, Browser() as browser:
            nodes = sum(pool["nodes"] for pool in demo.rest.get("/v1/pools")["pools"])
            jobs = int(demo.rest.get("/v1/jobs?pageSize=1")["jobs"][0]["id"])
            print(f"\n{f'{nodes} nodes, {jobs} jobs':26}" + "".join(f"{c:>13}" for c in columns))
            alone = cpu_seconds(demo.process.pid)
            time.sleep(options.seconds)
            alone = 100 * (cpu_seconds(demo.process.pid) - alone) / options.seconds
            print(f"{'no page open':{26 + 13 * 5}}{alone:13.1f}")
            browser.open(demo.link)
            for name, (route, drawn) in VIEWS.items():
                figures = measure(browser, demo, route, drawn, options.seconds)
                print(f"{name:26}" + "".join(f"{each:13.1f}" for each in figures), flush=True)


if __name__ == "__main__":
    main()
