"""berth simulate, on small made-up traces whose schedules can be worked out by hand."""

import csv
import gzip
import json
import os
import pty
import re
import subprocess
from pathlib import Path
from typing import Any

import pytest

from harness import BUILD, Server

HELIOS = "job_id,user,vc,gpu_num,submit_time,duration\n"
PODS = "name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec\n"
NODES = "sn,cpu_milli,memory_mib,gpu,model\n"
TWO_VCS = "vc,nodes\nred,1\nblue,2\n"


def swf(processors: int, *jobs: tuple[int, int, int, int]) -> str:
    """Each job is its submit time, run time, processors and requested time."""
    lines = [f"; MaxProcs: {processors}"]
    for number, (submit, run, size, limit) in enumerate(jobs, 1):
        lines.append(f"{number} {submit} 0 {run} {size} -1 -1 {size} {limit} -1 1 7" + " -1" * 6)
    return "\n".join(lines) + "\n"


# The second job is blocked. The third would delay it, and the fourth fits in the gap.
GAP = swf(4, (0, 100, 3, 100), (1, 50, 4, 60), (2, 10, 1, 200), (3, 20, 1, 90))


class Simulator:
    """Each method takes the trace's content, flags, and the content of `cluster` and `config`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def command(self, trace: str | bytes, *flags: str, **files: str) -> list[str | Path]:
        (self.folder / "trace").write_bytes(trace.encode() if isinstance(trace, str) else trace)
        for name, content in files.items():
            (self.folder / name).write_text(content)
            flags += (f"--{name}", name)
        return [BUILD / "berth", "simulate", "trace", *flags]

    def run(self, *arguments: Any, code: int = 0, **files: str) -> subprocess.CompletedProcess[str]:
        command = self.command(*arguments, **files)
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, timeout=120)
        assert done.returncode == code, done.stderr
        return done

    def report(self, *arguments: Any, **files: str) -> dict[str, Any]:
        """Of the first policy. Its schedule is then in `rows`."""
        done = self.run(*arguments, "-o", "json", "--out", "out.csv", **files)
        assert done.stderr == ""
        report = json.loads(done.stdout)
        policy: dict[str, Any] = report["policies"][0]
        policy["dropped"] = {entry["cause"]: entry["count"] for entry in policy["dropped"]}
        assert policy["total"]["jobs"] + sum(policy["dropped"].values()) == report["jobs"]
        return policy

    def rows(self, name: str = "out.csv") -> dict[str, dict[str, str]]:
        with (self.folder / name).open(newline="") as file:
            return {row["job"]: row for row in csv.DictReader(file)}

    def column(self, column: str, name: str = "out.csv") -> list[str]:
        return [row[column] for row in self.rows(name).values()]


@pytest.fixture
def sim(tmp_path: Path) -> Simulator:
    return Simulator(tmp_path)


def test_figures_and_schedule(sim: Simulator) -> None:
    total = sim.report(GAP, "--policy", "easy")["total"]
    assert (sim.folder / "out.csv").read_text().splitlines() == [
        "job,submit,start,end,node,devices",
        "1,0,0,100,machine,",
        "2,1,100,150,machine,",
        "3,2,150,160,machine,",
        "4,3,3,23,machine,",
    ]
    waits = {"mean": 61.75, "p50": 0, "p90": 148, "p99": 148, "p999": 148, "max": 148}
    assert total["waitSeconds"] == waits
    assert total["completionSeconds"]["mean"] == (100 + 149 + 158 + 20) / 4
    assert total["boundedSlowdown"]["mean"] == pytest.approx((1 + 149 / 50 + 158 / 10 + 1) / 4)
    assert total["utilisation"] == {"cpu": pytest.approx(530 / (4 * 160))}


def test_policies_stand_side_by_side_with_a_file_each(sim: Simulator) -> None:
    done = sim.run(GAP, "--policy", "fcfs", "--policy", "easy", "--out", "out.csv")
    lines = [line.split() for line in done.stdout.splitlines()]
    assert ["fcfs", "easy"] in lines
    assert ["Mean", "wait", "1m38s", "1m2s"] in lines
    assert sim.column("start", "out.fcfs.csv") == ["0", "100", "150", "150"]
    assert sim.column("start", "out.easy.csv") == ["0", "100", "150", "3"]
    assert "out.easy.csv" in done.stderr


def test_the_policy_defaults_to_the_configs(sim: Simulator) -> None:
    assert sim.report(GAP)["policy"] == "fair"
    assert sim.report(GAP, config="scheduling: {policy: fcfs}")["policy"] == "fcfs"


def test_one_pass_follows_all_completions_of_an_instant(sim: Simulator) -> None:
    # A pass between the first two ends would let job 4 in, on the strength of job 2's limit.
    trace = swf(2, (0, 10, 1, 10), (0, 10, 1, 500), (1, 5, 2, 5), (2, 50, 1, 50))
    sim.report(trace, "--policy", "easy")
    assert sim.column("start") == ["0", "0", "10", "15"]


def test_jobs_of_one_instant_arrive_in_file_order(sim: Simulator) -> None:
    sim.report(swf(1, *[(0, 1, 1, 1)] * 50), "--policy", "fcfs")
    assert sim.column("start") == [str(second) for second in range(50)]


def test_a_run_is_cut_to_its_limit(sim: Simulator) -> None:
    sim.report(swf(1, (0, 500, 1, 60), (0, 5, 1, 60)), "--policy", "fcfs")
    assert sim.column("end") == ["60", "65"]
    config = "queues: [{name: red, defaultTime: 1m}]"
    sim.report(HELIOS + "a,u,red,1,0,500\n", cluster=TWO_VCS, config=config)
    assert sim.column("end") == ["60"]


def test_dropped_jobs_are_counted_by_cause(sim: Simulator) -> None:
    unusable = [(0, 5, -1, 9), (0, 0, 1, 9), (0, -1, 1, 9), (0, 5, 1, -1), (-1, 5, 1, 9)]
    trace = swf(4, *unusable, (0, 5, 5, 9), (0, 5, 1, 7200), (0, 5, 3, 9), (0, 5, 1, 9))
    config = "queues: [{name: default, maxTime: 1h, limit: {cpu: 2}}]"
    assert sim.report(trace, config=config)["dropped"] == {
        "no_size": 1,
        "no_run_time": 2,
        "no_time_limit": 1,
        "no_submit_time": 1,
        "too_large": 1,
        "over_max_time": 1,
        "still_waiting": 1,
    }
    text = sim.run(trace, config=config).stdout
    assert "2 jobs had no run time (first job 2)" in text
    assert "over queue default's maximum of 1h" in text


def test_a_job_that_waits_for_ever_is_counted(sim: Simulator) -> None:
    def job(number: int, cpu: int) -> dict[str, Any]:
        ran = {"startTime": "1970-01-01T00:01:00Z", "endTime": "1970-01-01T00:01:30Z"}
        spec = {"waitForNodes": True, "roles": [{"cpu": cpu, "image": "team/train:3"}]}
        facts = {"id": number, "state": "succeeded", "submitTime": "1970-01-01T00:00:05Z"}
        return facts | {"spec": spec, "attempts": [ran, ran]}

    history = json.dumps({"jobs": [job(2, cpu=1), job(1, cpu=8)]})
    assert sim.report(history, cluster="nodes: [{cpu: 4}]")["dropped"] == {"still_waiting": 1}
    assert sim.column("end") == ["65"]


def test_virtual_clusters_keep_apart_unless_the_config_lists_them(sim: Simulator) -> None:
    trace = HELIOS + "a,u,red,8,0,100\nb,u,red,8,0,0\nc,v,blue,11,200,0.5\nd,v,blue,0,0,9\n"
    report = sim.report(trace, "--policy", "fcfs", cluster=TWO_VCS)
    assert sim.column("start") == ["0", "100", "200"]
    assert sim.column("end") == ["100", "100", "200.5"]
    gang = sim.rows()["c"]
    assert sorted(gang["node"].split("|")) == ["blue-0", "blue-1"]
    assert len(gang["devices"].split("|")) == 11
    assert report["dropped"] == {"no_size": 1}
    assert report["queues"]["red"]["waitSeconds"]["mean"] == 50
    assert report["queues"]["blue"]["waitSeconds"]["mean"] == 0

    sim.report(trace, cluster=TWO_VCS, config="queues: [{name: red}]")
    assert sim.column("start") == ["0", "0", "200"]


def test_an_evicted_job_resumes_and_pays_the_cost(sim: Simulator) -> None:
    total = sim.report(
        HELIOS + "borrower,u,red,8,0,100\nowner,v,blue,8,30,50\n",
        "--preemptible",
        "--eviction-cost=1m",
        cluster="nodes: [{gpus: 8}]",
        config="queues: [{name: blue, guarantee: {gpus: 8}}]",
    )["total"]
    assert sim.column("start") == ["0", "30"]
    assert sim.column("end") == [str(80 + 70 + 60), "80"]
    assert (total["evictions"], total["waitSeconds"]["max"]) == (1, 50)


def test_fill_places_what_fits_and_reserves_nothing(sim: Simulator) -> None:
    pods = [
        "half,1000,0,1,500,T4|A10",
        "pair,1000,1024,2,1000,T4",
        "whole,1000,4096,1,1000,T4",
        "big,1000,1024,1,600,T4",
        "small,0,0,1,500,T4",
        "alien,1000,1024,1,1000,H100",
        "plain,8000,0,0,0,",
    ]
    nodes = NODES + "t4,4000,4096,2,T4\ncpus,8000,4096,0,\n"
    report = sim.report(PODS + "\n".join(pods), "--fill", cluster=nodes)
    rows = sim.rows()
    assert sim.column("node") == ["t4", "t4", "t4", "cpus"]
    assert rows["half"]["devices"] == rows["small"]["devices"] != rows["whole"]["devices"]
    assert set(sim.column("end")) == {""}
    assert report["dropped"] == {"no_room": 2, "never_fits": 1}
    assert report["total"]["allocated"] == {"gpus": 2, "cpu": 10, "memory": 4096 << 20}


def test_pods_replay_from_creation_to_deletion(sim: Simulator) -> None:
    trace = (
        "name,cpu_milli,memory_mib,num_gpu,gpu_milli,creation_time,deletion_time\n"
        "late,1,1,1,1000,20,50\nearly,1,1,1,1000,10,40\nalive,1,1,1,1000,30,\n"
    )
    assert sim.report(trace, cluster=NODES + "n,9,9,1,T4\n")["dropped"] == {"not_ended": 1}
    assert sim.column("end") == ["70", "40"]


def test_cluster_files_add_up(sim: Simulator) -> None:
    (sim.folder / "more").write_text("nodes: [{name: red, count: 2, gpus: 8, labels: {vc: red}}]")
    sim.report(HELIOS + "a,u,red,24,0,5\n", "--cluster", "more", cluster=TWO_VCS)
    assert sorted(sim.rows()["a"]["node"].split("|")) == ["red-0", "red-1", "red-2"]


def test_a_servers_own_history_replays(sim: Simulator, server: Server) -> None:
    ran = [server.submit("--cpu", "40", "--", "true") for _ in range(2)]
    ends = [server.wait(number) for number in ran]
    assert {job["state"] for job in ends} == {"succeeded"}
    server.submit("--", "sleep", "600")
    history = server.cli("ls", "--all", "-o", "json").stdout

    report = sim.report(history, cluster=server.cli("nodes", "-o", "json").stdout)
    assert report["dropped"] == {"not_ended": 1}
    assert list(sim.rows()) == [str(number) for number in ran]
    assert all(float(row["end"]) >= float(row["start"]) > 1e9 for row in sim.rows().values())

    smaller = "nodes: [{count: 4, cpu: 32, memory: 64Gi}]"
    assert sim.report(history, cluster=smaller)["dropped"] == {"not_ended": 1, "never_fits": 2}


PLAIN = HELIOS + "a,zoë,red,8,1200,90.5\nb,v,red,8,1201,3000\n"
SAVED = {
    "gzip": gzip.compress(PLAIN[:50].encode()) + gzip.compress(PLAIN[50:].encode()),
    "bom-crlf": PLAIN.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16-tabs": PLAIN.replace(",", "\t").encode("utf-16"),
    "latin-1-cr": PLAIN.replace("\n", "\r").encode("latin-1"),
    "semicolons": "sep=;\n" + PLAIN.replace(",", ";").replace(".", ",").replace("3000", "3.000"),
    "titles-and-blanks": "Jobs, September\n,,\n" + PLAIN.replace("\n", ",\n,,,,,\n\n"),
    "quoted-and-reordered": '"Duration",Note,Job ID,USER,VC,GPU num,Submit time\n'
    '90.5,"two\nlines, ""quoted""", a ,u,red,8.0,"1,200"\n"3,000",,b,v,red,8,1201\n',
    "totals": PLAIN + "Total,,,16,,3090.5\n",
    "dates": PLAIN.replace("1200", "1970-01-01 00:20:00").replace("1201", "1970-01-01T00:20:01Z"),
}


@pytest.mark.parametrize("form", SAVED)
def test_csv_is_read_as_spreadsheets_save_it(sim: Simulator, form: str) -> None:
    sim.report(SAVED[form], cluster=TWO_VCS)
    assert list(sim.rows()) == ["a", "b"]
    assert sim.column("end") == ["1290.5", "4290.5"]


def test_a_count_shows_which_mark_parts_thousands(sim: Simulator) -> None:
    nodes = NODES.replace(",", ";") + "n;64.000;262.144;0;\n"
    total = sim.report(PODS + "p,32000,0,0,0,\n", "--fill", cluster=nodes)["total"]
    assert total["utilisation"]["cpu"] == 0.5


def test_ids_stay_text_in_the_schedule(sim: Simulator) -> None:
    sim.report(HELIOS + '=1+1,u,red,1,0,5\n"a,""b""\nc",u,red,1,0,5\n', cluster=TWO_VCS)
    assert list(sim.rows()) == ["'=1+1", 'a,"b"\nc']


@pytest.mark.parametrize(
    ("trace", "cluster", "message"),
    [
        (HELIOS + "\na,u,red,two,0,5\n", TWO_VCS, 'trace:3: gpu_num: "two" is not a number'),
        (HELIOS + "a,u,red,1.5,0,5\n", TWO_VCS, "trace:2: gpu_num: 1.5 is not a whole number"),
        (HELIOS + "a,u,red,1,0,-5\n", TWO_VCS, "trace:2: duration: -5 is outside"),
        (HELIOS + "a,u,red,1,0\n", TWO_VCS, "trace:2: duration: there is no value"),
        (HELIOS + "a,u,red,1,0,5,5\n", TWO_VCS, "trace:2: this row has 7 cells"),
        (HELIOS + 'a,u,red,1,0,"1,500"\n', TWO_VCS, '"1,500" could be 1500 or 1.5'),
        (HELIOS + 'a,"u,red,1,0,5\n', TWO_VCS, "trace:2: a quote is never closed"),
        (HELIOS.replace("user", "who"), TWO_VCS, "trace:1: this looks like a Helios job log, but"),
        (HELIOS, TWO_VCS, "trace: there are no jobs in it"),
        (PLAIN, TWO_VCS + "red,3\n", "cluster:4: vc: red is listed twice"),
        (PLAIN, "nodes:\n- gpus: 8\n  memory: 16\n", "cluster:3: nodes[0].memory:"),
        (PLAIN, None, "give --cluster"),
        (TWO_VCS, PLAIN, "cluster: this lists jobs"),
        (PODS + "p,1,1,1,1000,\n", TWO_VCS, "give --fill"),
        (GAP.replace("2 1 0 50", "2 1 0 x"), None, 'trace:3: field 4 (run time): "x" is not'),
        (GAP + "5 0 0\n", None, "trace:6: this line has 3 fields"),
        (GAP.replace("MaxProcs", "Note"), None, "MaxProcs"),
        (gzip.compress(GAP.encode(), mtime=0)[:-9], None, "trace: the gzip data is cut short"),
        ('{"jobs": [{"id": "1"}]}', TWO_VCS, "trace: jobs[0].spec: this is missing"),
        ("Dear reader\n", None, "trace: this is not a trace"),
    ],
)
def test_bad_input_is_located(
    sim: Simulator, trace: str | bytes, cluster: str | None, message: str
) -> None:
    done = sim.run(trace, code=1, **({"cluster": cluster} if cluster else {}))
    assert message in done.stderr
    assert done.stdout == ""


@pytest.mark.parametrize(
    "flags", ["--policy fiar", "--eviction-cost 60", "--fill --preemptible", "-o xml"]
)
def test_wrong_usage(sim: Simulator, flags: str) -> None:
    assert sim.run(GAP, *flags.split(), code=2).stderr.startswith("berth: --")


def test_out_is_checked_first_and_spares_the_inputs(sim: Simulator) -> None:
    done = sim.run(GAP, "--out", "missing/out.csv", code=1)
    assert (done.stdout, "cannot write missing/out.csv" in done.stderr) == ("", True)
    assert "runs.csv" in sim.run(GAP, "--policy=fcfs,easy", "--out", ".", code=1).stderr
    assert "is an input" in sim.run(GAP, "--out", "./trace", code=1).stderr
    assert (sim.folder / "trace").read_text() == GAP


def test_a_terminal_gets_a_progress_bar(sim: Simulator) -> None:
    screen, terminal = pty.openpty()
    try:
        subprocess.run(sim.command(GAP), cwd=sim.folder, stderr=terminal, check=True, timeout=120)
        shown = b""
        os.write(terminal, b"$")
        while not shown.endswith(b"$"):
            shown += os.read(screen, 4096)
        assert b"] 50%" in shown
    finally:
        os.close(screen)
        os.close(terminal)


def sized(provider: str = "", **sizing: object) -> str:
    """A pool of 8-GPU machines, as one entry of `pools`."""
    fields = {"machine": {"cpu": 64, "memory": "512Gi", "gpus": 8}, "maxMachines": 4} | sizing
    provider = provider or "commands: {create: 'false', list: 'false', delete: 'false'}"
    return f"  - {{name: cloud, sizing: {json.dumps(fields)}, gpuType: h100, {provider}}}\n"


# A gang of two machines, and half an hour after its end a job of half a machine.
TWO_BURSTS = HELIOS + "1,ann,red,16,1000,3600\n2,ann,red,4,6520,1800\n"


def test_a_pool_grows_from_nothing_and_its_idle_hours_are_counted(sim: Simulator) -> None:
    policy = sim.report(TWO_BURSTS, config="pools:\n" + sized())
    assert sim.column("start") == ["1120", "6640"]
    assert policy["total"]["waitSeconds"]["mean"] == 120
    # Each machine boots for 2 minutes, and is removed 5 minutes after its work.
    paid = 8 * (2 * (120 + 3600 + 300) + (120 + 1800 + 300)) / 3600
    cost = {"machines": 3, "mostMachines": 2, "machineHours": paid / 8}
    cost |= {"paidGpuHours": paid, "idleGpuHours": paid - 16 - 2}
    assert policy["pools"]["cloud"] == policy["allPools"] == pytest.approx(cost)
    assert policy["total"]["utilisation"]["gpus"] == pytest.approx(18 / paid)


def test_a_longer_idle_time_trades_hours_for_waits(sim: Simulator) -> None:
    pools = "pools:\n" + sized(idleTimeout="1h")
    done = sim.run(TWO_BURSTS, "--boot-time", "1m", config=pools)
    lines = [line.split() for line in done.stdout.splitlines()]
    assert done.stdout.startswith("2 jobs on 1 sized pool\n")
    assert ["Mean", "wait", "30s"] in lines
    assert ["Idle", "GPU-hours", "22.40"] in lines
    assert ["cloud", "fair", "2", "2", "5.05", "40.40", "22.40"] in lines


@pytest.mark.parametrize(
    "provider", ["workers: {image: w}", "placeholders: {}, nodeSelector: {group: gpu}"]
)
def test_fixed_nodes_are_used_first_whatever_the_provider(sim: Simulator, provider: str) -> None:
    trace = HELIOS + "".join(f"{job},ann,red,8,0,3600\n" for job in range(1, 5))
    pools = "pools:\n" + sized(provider=provider, maxMachines=2)
    policy = sim.report(trace, config=pools, cluster="nodes: [{gpus: 8}]")
    assert sim.column("start") == ["0", "120", "120", "3600"]
    assert policy["allPools"]["idleGpuHours"] == pytest.approx(16 * 420 / 3600)


def test_sizing_that_cannot_be_simulated_is_refused(sim: Simulator) -> None:
    pools = "pools:\n" + sized()
    assert "maxStartTime" in sim.run(GAP, "--boot-time", "6m", config=pools, code=1).stderr
    assert "could not grow" in sim.run(GAP, "--fill", config=pools, code=1).stderr
    assert "is for sized pools" in sim.run(GAP, "--boot-time", "1m", code=1).stderr


def page_data(sim, *arguments, **files):
    sim.run(*arguments, "--report", "page.html", **files)
    page = (sim.folder / "page.html").read_text()
    (data,) = re.findall(r'<script type="application/json"[^>]*>(.*?)</script>', page)
    assert "<" not in data
    return json.loads(data)


def test_a_page_charts_each_policy_on_the_same_axes(sim):
    data = page_data(sim, GAP, "--policy", "fcfs,easy")
    axes = data["axes"]
    assert (axes["trace"], axes["resource"], axes["step"], axes["steps"]) == (
        "trace",
        "cpu",
        1,
        170,
    )
    fcfs, easy = (policy["charts"] for policy in data["policies"])
    assert [fcfs["queues"][0][name][10] for name in ("allocated", "waitingJobs")] == [3, 3]
    assert [easy["queues"][0][name][10] for name in ("allocated", "waitingJobs")] == [4, 2]
    runs = [(run["job"], run["queuedSeconds"], run["startSeconds"]) for run in easy["runs"]]
    assert runs == [("1", 0, 0), ("4", 3, 3), ("2", 1, 100), ("3", 2, 150)]
    assert easy["waitCounts"] == [2, 0, 0, 2] + [0] * 8
    assert "charts" not in sim.report(GAP, "--report", "page.html")


def test_a_page_is_bounded_and_no_name_breaks_out_of_it(sim):
    name = "</script><!--__REPORT_DATA__"
    rows = [f"{name}{i},ada,q{i % 20},1,2020-01-01 00:{i // 60:02}:{i % 60:02},{100 + i % 7}\n"
            for i in range(3000)]  # fmt: skip
    data = page_data(sim, HELIOS + "".join(rows), cluster="nodes: [{count: 12, gpus: 8}]")
    axes, (policy,) = data["axes"], data["policies"]
    charts = policy["charts"]
    assert axes["steps"] <= 300 and len(axes["queues"]) == 12 and axes["queues"][-1] == "(others)"
    assert 1000 < len(charts["runs"]) <= 2000 and charts["runs"][0]["job"].startswith(name)
    assert sum(charts["waitCounts"]) == 3000

    def area(series):
        return axes["step"] * sum(sum(queue[series]) for queue in charts["queues"])

    assert area("allocated") == pytest.approx(sum(100 + i % 7 for i in range(3000)), rel=1e-3)
    waited = 3000 * policy["total"]["waitSeconds"]["mean"]
    assert area("waitingJobs") == pytest.approx(waited, rel=1e-3)


def test_the_page_of_a_fill_counts_jobs_offered(sim):
    (policy,) = page_data(sim, GAP, "--fill")["policies"]
    assert policy["charts"]["queues"][0]["allocated"] == [3, 3, 4, 4]
    assert policy["charts"]["runs"] == []


def test_a_page_overwrites_no_other_file_of_the_run(sim):
    assert "--report would overwrite" in sim.run(GAP, "--report", "trace", code=1).stderr
    assert "both name" in sim.run(GAP, "--report", "a", "--out", "a", code=1).stderr
