"""The dashboard in Chromium: the map, the timeline, queues, pools and keys."""

from collections.abc import Callable

from harness import Server, wait_for
from harness.agent import Agent
from harness.browser import Browser
from harness.dashboard import Site
from harness.rest import Rest

# The first two of the palette.
SPEECH, VISION = "#5b8def", "#22b8a5"


def middle_of(browser: Browser, color: str) -> tuple[float, float]:
    spots = wait_for(lambda: browser.spots(color), f"{color} on the canvas")
    return spots[len(spots) // 2]


def test_the_map_follows_jobs_and_nodes(site: Site, browser: Browser) -> None:
    site.visit("cluster")
    browser.see("0 of 8", ".stats")
    assert browser.spots(VISION) == []
    job = site.submit(name="train", gpus=2)
    site.submit(name="notebook", queue="speech", gpus=0.5)
    browser.see("2.5 of 8", ".stats")
    middle_of(browser, SPEECH)
    assert len(browser.spots(VISION)) > 3 * len(browser.spots(SPEECH))

    browser.point(*middle_of(browser, VISION), click=True)
    browser.see(f"{job} train", "[role=tooltip]")
    browser.see(f"Open job {job}", "aside")
    assert browser.route() == f"#/cluster?node=box&job={job}"
    browser.click("Drain…")
    browser.fill("Reason", "new fans")
    browser.see("State drained", "aside")
    assert "new fans" in site.api.get("/v1/nodes")["nodes"][0]["message"]
    browser.click("Resume")
    browser.see("State ready", "aside")

    browser.go("#/cluster")
    middle_of(browser, VISION)
    site.server.cli("cancel", job)
    wait_for(lambda: not browser.spots(VISION), "the job to leave the map")
    browser.fill("Search nodes", "a100")
    browser.see("No node matches")
    assert browser.errors() == []


def test_the_timeline_shows_why_a_job_waits_and_what_fits(site: Site, browser: Browser) -> None:
    running = site.submit(name="running", gpus=6, time="1h")
    large = site.submit(name="large", queue="speech", gpus=8, time="1h")
    site.visit("timeline")
    browser.see("8 GPUs · has a reservation", "aside")
    x, y = middle_of(browser, VISION)
    browser.point(x, y)
    browser.see(f"{running} running", "[role=tooltip]")
    # The two free GPUs lie below the six, and are free up to the same time.
    right, bottom = max(browser.spots(VISION))
    browser.point(right - 40, bottom + 15)
    browser.see("2 GPUs free A job of up to 5", "[role=tooltip]")
    browser.point(right + 40, bottom)
    browser.see(f"{large} large speech", "[role=tooltip]")
    browser.see("Reserved from", "[role=tooltip]")

    browser.fill("GPUs", "2")
    browser.fill("Time", "30m")
    browser.see("1 node has such a gap")
    browser.control("Queue").send_keys("vision")
    browser.click("Ask the scheduler")
    browser.see("It would start now, on box")
    browser.fill("Time", "2h")
    browser.see("No node has such a gap")
    browser.click("Ask the scheduler")
    browser.see(f"would delay job {large}")
    assert len(site.api.get("/v1/jobs")["jobs"]) == 2

    browser.press("j", "ENTER")
    browser.see(f"when job {running} reaches its time limit", "aside")
    assert browser.errors() == []


def test_the_timeline_does_not_deny_room_that_the_scheduler_gives(
    site: Site, browser: Browser
) -> None:
    full = site.submit(gpus=8, cpu=8, memory="1Gi")
    site.server.wait(full, "running")
    site.visit("timeline")
    browser.go("#/timeline?gpus=0&time=10m&queue=speech")
    browser.see("1 node has such a gap")
    browser.click("Ask the scheduler")
    browser.see("It would start now")

    site.server.cli("cancel", full)
    site.server.wait(full, "cancelled")
    site.submit(gpus=6)
    site.submit(queue="speech", gpus=8)
    browser.go("#/timeline?gpus=2&time=10m&queue=vision")
    browser.see("No node has such a gap now. A short job may also get room")
    browser.click("Ask the scheduler")
    browser.see("It would start now")
    assert browser.errors() == []


def test_gpus_that_an_unseen_job_hands_over_count_once(site: Site, browser: Browser) -> None:
    hidden = site.submit(queue="speech", gpus=8)
    site.submit(gpus=8)
    site.visit("cluster", site.token("viewer", "bo", queues=["vision"]))
    browser.see("Other work 8", "aside")
    browser.run("""
        const figure = document.querySelector(".stats strong");
        window.shown = [figure.textContent];
        new MutationObserver(() => shown.push(figure.textContent))
            .observe(figure, { subtree: true, characterData: true, childList: true });
    """)
    site.server.cli("cancel", hidden)
    browser.see("vision 8", "aside")
    assert "200%" not in browser.run("return shown")


def test_queues_and_pools(site: Site, browser: Browser) -> None:
    site.visit("queues")
    browser.see("No GPU-hours in the last 30 days")
    site.submit(gpus=6)
    site.submit(gpus=4)
    browser.see("vision 6 – 8 1 1", "tbody")
    browser.click("By user")
    browser.see("100%", ".usage")
    browser.click("Pools")
    browser.see("default healthy GPUs 6 of 8")
    assert browser.errors() == []


def test_keys_alone_reach_everything(site: Site, browser: Browser) -> None:
    first = site.submit(name="first", gpus=1)
    site.submit(name="second", gpus=1)
    site.visit("cluster")
    middle_of(browser, VISION)
    browser.see("2 of 8", ".stats")
    browser.press("m", "DOWN")
    browser.see("GPU type h100", "aside")
    browser.press("ESCAPE")
    browser.see_no("GPU type", "aside")
    browser.press("2")
    browser.see("Would a job fit?")
    browser.press("m", "DOWN")
    browser.see(f"Open job {first}", "aside")

    browser.press("3")
    browser.see("second", "tbody")
    browser.press("/", "first")
    browser.see_no("second", "tbody")
    browser.press("ESCAPE", "j", "ENTER")
    browser.see("first", "h1")
    for _ in range(20):
        if browser.text(":focus") != "Cancel job":
            browser.press("TAB")
    browser.press("ENTER")
    browser.see("Keep it", ":focus")
    browser.press("TAB", "ENTER")
    site.server.wait(first, "cancelled")

    def background() -> str:
        return str(browser.run("return getComputedStyle(document.body).backgroundColor"))

    light = background()
    browser.press("t", "?")
    browser.see("Light or dark", "dialog")
    dark = background()
    browser.open(site.url)
    assert background() == dark != light
    assert browser.errors() == []


def test_a_pool_that_loses_its_agent(
    make_server: Callable[..., Server], make_agent: Callable[..., Agent], browser: Browser
) -> None:
    ports = ("--listen", "127.0.0.1:0", "--grpc-listen", "127.0.0.1:0")
    server = make_server(*ports, config={"pools": [{"name": "lab"}]})
    agent = make_agent(server, "bench", pool="lab")
    viewer = Rest(server).over_tcp("viewer", "bo")
    browser.open(f"http://{viewer.address}/#token={viewer.token}&next=pools")
    browser.see("lab healthy")
    browser.see("bench working lab machine")
    agent.stop()
    browser.see("lab offline")
    browser.see("bench disconnected")
    browser.see("bench unreachable", ".nodes")
    browser.click("Sign out")
    assert browser.errors() == []
