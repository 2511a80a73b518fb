"""The dashboard in Chromium, on a real server: signing in, and jobs."""

from harness import Server, wait_for
from harness.browser import Browser
from harness.dashboard import Site
from harness.server import read_until

STATE = ".heading .badge"
LOG = "[role=log]"
ROWS = "tbody tr"


def test_log_in_watch_a_job_to_its_end_and_cancel_another(site: Site, browser: Browser) -> None:
    blocker = site.submit(name="blocker", queue="speech", gpus=8, time="1h")
    script = f"echo epoch 1; {site.until('more')}; echo epoch 2; {site.until('end')}"
    job = site.submit(script, name="train", gpus=1)

    browser.open(f"{site.url}#/jobs")
    browser.fill("Token", site.token())
    browser.click(f"{job} train")
    browser.see("queued", STATE)
    browser.see(f"when job {blocker} reaches its time limit", ".why")
    browser.see("Starts by")

    browser.click(str(blocker), ".why")
    browser.see("running", STATE)
    browser.click("Cancel job")
    browser.click("Keep it")
    site.api.post(f"/v1/jobs/{job}/hold")
    assert site.server.job(blocker)["state"] == "running"
    browser.click("Cancel job")
    browser.click("Cancel it")
    browser.see("cancelled", STATE)

    browser.driver.back()
    browser.click("Release")
    browser.see("running", STATE)
    browser.see("epoch 1", LOG)
    assert "epoch 2" not in browser.text(LOG)
    site.open("more")
    browser.see("epoch 1 epoch 2", LOG)
    site.open("end")
    browser.see("succeeded", STATE)
    browser.see("main 0 exit 0 box", ROWS)
    assert "Simulated" not in browser.text()
    assert browser.errors() == []


def test_tokens_come_and_go(site: Site, browser: Browser) -> None:
    browser.open(site.url)
    browser.fill("Token", "two words")
    browser.see("That is no token", "[role=alert]")
    browser.fill("Token", "unknown")
    browser.see_no("That is no token")
    browser.see("token", "[role=alert]")

    made = site.api.post("/v1/tokens", {"role": "viewer", "user": "bo"})
    site.visit("%2Fjobs%3Fstate%3Dfailed", made["secret"])
    assert browser.route() == "#/jobs?state=failed"
    history = browser.devtools("Page.getNavigationHistory")["entries"]
    assert not any(made["secret"] in entry["url"] for entry in history)
    browser.open(site.url)
    browser.see("bo viewer", ".bar")
    site.api.call("DELETE", f"/v1/tokens/{made['token']['id']}")
    browser.see("Sign in", "h1")

    site.visit("pools")
    browser.click("Sign out")
    browser.see("Sign in", "h1")
    assert browser.run("return localStorage.length") == 0


def test_a_refused_token_does_not_take_a_newer_one_with_it(site: Site, browser: Browser) -> None:
    old = site.api.post("/v1/tokens", {"role": "viewer", "user": "bo"})
    site.visit("jobs", old["secret"])
    # As when another tab has signed in, and this one has not heard yet.
    browser.run("localStorage['berth.token'] = arguments[0]", site.token())
    site.api.call("DELETE", f"/v1/tokens/{old['token']['id']}")
    browser.see("ada operator", ".bar")


def test_a_link_replaces_a_working_token_only_with_consent(site: Site, browser: Browser) -> None:
    own = site.token()
    link = f"{site.url}#token={site.token('viewer', 'bo')}"
    site.visit("jobs", own)
    browser.open(f"{site.url}#token=unknown")
    browser.click("Stay signed in")
    browser.see_no("Change your sign-in?")
    assert browser.run("return localStorage['berth.token']") == own

    browser.open(link)
    browser.click("Use the link's token")
    browser.see("bo viewer", ".bar")
    # As after `berth dashboard --port` has been run again.
    browser.run("localStorage['berth.token'] = 'stale'")
    site.visit("jobs", own)
    browser.see("ada operator", ".bar")


def test_names_and_output_stay_text(site: Site, browser: Browser) -> None:
    markup = "<img src=x id=planted onerror=alert(1)>"
    output = rf"{markup}\n\033[31mred\033[0m\n10%%\r100%%\r\nbell\a \342\200\256 \377\ncaf\303"
    script = rf"printf '{output}'; {site.until('rest')}; printf '\251\n'; exit 3"
    job = site.submit(script, name=markup, gpus=1)
    site.api.post("/v1/nodes/box/drain", {"reason": markup})

    site.visit("jobs")
    for route in ("jobs", "cluster?node=box", f"timeline?job={job}", f"jobs/{job}"):
        browser.go(f"#/{route}")
        browser.see(markup, "main")
        assert browser.run("return document.getElementById('planted')") is None
    browser.see("caf", LOG)
    site.open("rest")
    browser.see("café", LOG)
    assert browser.text(LOG) == rf"{markup} red 100% bell\x07 \u202e � café"
    browser.see(markup, "[role=alert] pre")
    assert browser.run("return document.getElementById('planted')") is None
    assert browser.errors() == []


def test_the_page_offers_what_the_role_allows(site: Site, browser: Browser) -> None:
    seen = site.submit("echo secret; sleep 600", name="seen", gpus=2)
    hidden = site.submit(name="hidden", queue="speech", gpus=3)

    site.visit(f"jobs/{seen}", site.token("viewer", "bo", queues=["vision"]))
    browser.see("You may not read this job's output")
    assert "secret" not in browser.text()
    assert not browser.has("Cancel job")
    browser.go(f"#/jobs/{hidden}")
    browser.see("Not found")
    browser.go("#/jobs?queue=speech")
    browser.see("You may not see this")
    browser.go("#/cluster")
    browser.see("vision 2 Other work 3", "aside")
    browser.go("#/cluster?node=box")
    browser.see("A job of another queue 3 GPUs", "aside")
    assert "hidden" not in browser.text()
    assert not browser.has("Drain…")

    own = site.api.over_tcp("user", "bo").submit("true", gpus=8, queue="vision")
    browser.click("Sign out")
    site.visit(f"jobs/{own}", site.token("user", "bo"))
    browser.click("Hold")
    browser.see("held", STATE)
    browser.go(f"#/jobs/{seen}")
    browser.see("You may not read this job's output")
    assert not browser.has("Cancel job")


def test_it_catches_up_after_an_outage(site: Site, browser: Browser) -> None:
    job = site.submit(f"echo one; {site.until('more')}; echo two")
    site.visit(f"jobs/{job}")
    browser.see("one", LOG)

    site.network.cut("reset")
    browser.see("Reconnecting", ".banners")
    site.open("more")
    site.server.wait(job)
    assert browser.text(STATE) == "running"
    site.network.mend()
    browser.see("succeeded", STATE)
    browser.see("two", LOG)
    assert browser.text(LOG) == "one two"
    browser.see_no("Reconnecting")

    browser.click("Run again")
    browser.see("one two Attempt 1 one two", LOG)
    browser.click("Attempt 1")
    browser.see_no("Attempt 1", LOG)
    browser.see("one two", LOG)


def test_search_filters_and_pages_are_in_the_link(site: Site, browser: Browser) -> None:
    site.visit("jobs")
    browser.see("There are no jobs yet")
    site.submit(name="blocker", gpus=8)
    waiting = [{"name": f"sweep-{n}.", "gpus": 1, "command": "true"} for n in range(60)]
    site.api.post("/v1/jobs:batch", {"jobs": [job | {"queue": "speech"} for job in waiting]})
    browser.see("sweep-59.", ROWS)
    assert "sweep-9." not in browser.text(ROWS)
    browser.click("Older")
    browser.see("blocker running", ROWS)
    assert "sweep-9." in browser.text(ROWS) and "sweep-10." not in browser.text(ROWS)
    browser.click("Newer")
    browser.see("sweep-59.", ROWS)

    browser.click("Running")
    browser.see_no("sweep", ROWS)
    browser.fill("Search jobs", "SWEEP-42")
    browser.see("No job matches")
    browser.click("Waiting")
    browser.open(site.url + browser.route())
    browser.see("sweep-42.", ROWS)
    assert browser.text(ROWS).count("sweep") == 1
    assert browser.control("Search jobs").get_attribute("value") == "SWEEP-42"


def test_an_array_and_a_gang(site: Site, browser: Browser) -> None:
    array = site.submit("echo index $BERTH_ARRAY_INDEX; [ $BERTH_ARRAY_INDEX != 2 ]", array="0-3")
    gang = site.submit("echo from $BERTH_REPLICA", replicas=2)
    site.visit(f"jobs/{array}")
    browser.see("3 succeeded 1 failed")
    browser.see("task 3 index 3", LOG)
    browser.click("Failed")
    browser.see_no("succeeded", ROWS)
    browser.press("j", "ENTER")
    browser.see("Exit code 1")
    browser.see("index 2", LOG)
    assert (browser.route(), browser.text(LOG)) == (f"#/jobs/{array}_2", "index 2")

    browser.go(f"#/jobs/{gang}")
    browser.see("0 from 0", LOG)
    browser.click("main 1")
    browser.see_no("from 0", LOG)
    browser.see("1 from 1", LOG)
    assert browser.errors() == []


def test_of_long_output_only_the_end_is_read(site: Site, browser: Browser) -> None:
    job = site.submit("seq -f %099.0f 600000; echo last")
    site.server.wait(job)
    site.visit(f"jobs/{job}")
    wait_for(lambda: "last" in browser.text(f"{LOG} > :last-child"), "the last line")
    browser.see(f"berth logs {job} gives them all")
    # It may begin within a line.
    numbers = [int(line) for line in browser.text(LOG).split()[1:-1]]
    assert 0 < len(numbers) < 5000 and numbers == list(range(600001 - len(numbers), 600001))
    script = "return performance.getEntriesByType('resource').map((each) => each.name)"
    follows = [url for url in browser.run(script) if "follow=true" in url]
    assert any(not url.endswith("after=0") for url in follows)


def test_a_line_goes_on_after_its_start_was_cut_off(site: Site, browser: Browser) -> None:
    steps = ["printf 10%% >&2", site.until("more"), "seq 5100", site.until("end")]
    job = site.submit("; ".join([*steps, r"printf '\rout of memory\n' >&2"]))
    site.visit(f"jobs/{job}")
    browser.see("10%", LOG)
    site.open("more")
    browser.see("5100", f"{LOG} > :last-child")
    site.open("end")
    browser.see("out of memory", f"{LOG} > :last-child")


def test_hidden_tabs_leave_their_connections_to_the_one_in_front(
    site: Site, browser: Browser
) -> None:
    job = site.submit(f"echo one; {site.until('more')}; echo two")
    site.visit(f"jobs/{job}")
    first = browser.driver.current_window_handle
    # Each would hold two of the browser's six.
    for _ in range(3):
        browser.see("one", LOG)
        browser.driver.switch_to.new_window("tab")
        browser.open(f"{site.url}#/jobs/{job}")
    site.open("more")
    browser.see("one two", LOG)
    for tab in set(browser.driver.window_handles) - {first}:
        browser.driver.switch_to.window(tab)
        browser.driver.close()
    browser.driver.switch_to.window(first)
    browser.see("succeeded", STATE)
    browser.see("one two", LOG)


def test_berth_dashboard_opens_a_server_that_has_no_port(server: Server, browser: Browser) -> None:
    job = server.submit("--", "sh", "-c", "echo hello; sleep 600")
    with server.spawn("dashboard", job, "--no-browser") as relay:
        browser.open(read_until(relay.stdout, b"\n").decode().strip())
        browser.see("hello", LOG)
        browser.click("Cancel job")
        browser.click("Cancel it")
        browser.see("cancelled", STATE)
        browser.click("Sign out")
        assert browser.errors() == []
