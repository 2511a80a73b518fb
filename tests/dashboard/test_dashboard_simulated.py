"""Simulated clusters in Chromium: the dashboard on berth demo, and berth simulate's page."""

import subprocess
from pathlib import Path

from harness import BUILD, wait_for
from harness.browser import Browser
from harness.demo import serve

FIRST_COLOR, SECOND_COLOR = "#5b8def", "#22b8a5"
MARKUP = "</script><img src=x id=planted>"
# The second job is blocked, and only backfill lets the third pass it.
TRACE = f"""job_id,user,vc,gpu_num,submit_time,duration
{MARKUP},ada,red,6,0,1000
large,ada,red,8,10,600
small,bo,blue,2,20,100
none,bo,blue,0,30,100
"""


def test_every_view_of_the_demo(browser: Browser) -> None:
    with serve() as demo:
        jobs = demo.rest.get("/v1/jobs?pageSize=1000")["jobs"]
        array = next(job for job in jobs if "array" in job)
        held = next(job for job in jobs if job["state"] == "held")
        failed = next(job for job in jobs if job["state"] == "failed" and "array" not in job)
        views = {
            "cluster": "quarantined",
            "cluster?color=job&zoom=3&node=h100-01": "GPU type h100",
            "timeline?nodes=free&gpus=1&time=10m": "such a gap now",
            f"timeline?span=2d&job={held['id']}": "is held",
            "jobs?state=failed": "exited with code",
            f"jobs/{held['id']}": "Release",
            f"jobs/{failed['id']}": "Exit code",
            f"jobs/{array['id']}": "Indices",
            "queues": "GPU-hours in 30 days",
            "queues?resource=memory&by=user&period=month&hours=cpu": "CPU-hours in 12 months",
            "pools": "drained",
            "cluster?node=gone&zoom=x": "There is no such node",
            "nowhere": "There is no such page",
        }
        browser.open(demo.link)
        for turn, (route, text) in enumerate(views.items()):
            browser.prefer(["light", "dark"][turn % 2])
            browser.go(f"#/{route}")
            browser.see(text, "main")
            browser.see("Simulated cluster", ".banners")
            assert browser.run("return document.documentElement.scrollWidth") <= 1280, route
            assert browser.errors() == [], route
        browser.open("about:blank")


def report(browser: Browser, folder: Path, *flags: str) -> None:
    (folder / "trace.csv").write_text(TRACE)
    (folder / "nodes.yaml").write_text("nodes: [{gpus: 8}]")
    (folder / "config.yaml").write_text("queues: [{name: red}, {name: blue}]")
    files = ["--cluster", "nodes.yaml", "--config", "config.yaml", "--report", "report.html"]
    command = [BUILD / "berth", "simulate", "trace.csv", *files, *flags]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    browser.errors()
    browser.open((folder / "report.html").as_uri())
    browser.see("Simulation of trace.csv")


def test_the_report_stands_alone_with_policies_side_by_side(
    browser: Browser, tmp_path: Path
) -> None:
    report(browser, tmp_path, "--policy", "fcfs", "--policy", "easy", "--preemptible")
    # Waits of 0, 990 and 1580 seconds against 0, 990 and 0.
    browser.see("Policy fcfs easy Jobs run 3 3 Mean wait 14m 16s 5m 30s")
    assert browser.text(".best").startswith("5m 30s")
    browser.see("blue 26m 20s 0s")
    browser.see("easy 1 asked for nothing that the trace counts none")
    assert browser.text("figcaption") == " ".join(["fcfs easy"] * 4)
    wait_for(lambda: browser.spots(SECOND_COLOR, ".stack canvas"), "the second queue's area")

    browser.run("document.querySelector('.surface').scrollIntoView({block: 'center'})")
    x, y = min(wait_for(lambda: browser.spots(FIRST_COLOR, ".surface canvas"), "the timeline"))
    browser.point(x + 2, y + 2)
    browser.see(f"Job {MARKUP} red · ada · 6 GPUs Waited 0s, and ran 16m 40s", "[role=tooltip]")
    assert browser.run("return document.getElementById('planted')") is None
    assert browser.run("return performance.getEntriesByType('resource').length") == 0
    assert browser.errors() == []


def test_the_report_of_a_fill(browser: Browser, tmp_path: Path) -> None:
    report(browser, tmp_path, "--fill")
    browser.see("Jobs placed 2 GPU utilisation 100.0%")
    wait_for(lambda: browser.spots(FIRST_COLOR), "the first queue's area")
    assert "wait" not in browser.text()
    assert browser.errors() == []
