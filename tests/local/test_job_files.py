"""Job files as people write them, through berth and a real server."""

import json

import pytest

JOB = """\
# café
name: greet
time: 1-12:00:00
memory: 1gb
env: {SEED: 007, WHO: wörld}
command: |
  echo "$WHO"
  echo "$SEED"
"""


def refusal(server, text, *flags):
    (server.folder / "job.yaml").write_text(text)
    done = server.cli("submit", "-f", "job.yaml", *flags, check=False)
    assert (done.returncode, done.stdout) == (1, "")
    assert json.loads(server.cli("ls", "--all", "-o", "json").stdout) == {"jobs": []}
    return done.stderr


def test_every_encoding_and_line_ending_runs_the_same(server):
    as_json = json.dumps({"env": {"SEED": "007"}, "command": "echo wörld; echo $SEED"}, indent="\t")
    for text in (JOB, JOB.replace("\n", "\r\n"), as_json):
        for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-16-be"):
            (server.folder / "job").write_bytes(text.encode(encoding))
            assert server.cli("run", "-f", "job").stdout == "wörld\n007\n", encoding


def test_flags_override_the_file(server):
    flags = ["--name", "other", "-e", "SEED=8", "--memory", "2G", "-r", 2]
    spec = server.job(server.submit("-f", "-", *flags, input=JOB))["spec"]
    role = spec["roles"][0]
    assert (spec["name"], role["replicas"], role["memory"]) == ("other", 2, "2G")
    assert role["env"] == {"SEED": "8", "WHO": "wörld"}
    assert server.cli("run", "-f", "-", "--", "printenv", "WHO", input=JOB).stdout == "wörld\n"


def test_a_flag_turns_off_what_the_file_turns_on(server):
    job = JOB + "preemptible: true\n"
    number = server.submit("-f", "-", "--preemptible=false", input=job)
    assert server.job(number)["spec"]["preemptible"] is False


def test_args_follow_a_shell_line(server):
    job = "command: printf '[%s]'\nargs: [a b, '$HOME']\n"
    assert server.cli("run", "-f", "-", input=job).stdout == "[a b][$HOME]"


def test_roles_share_anchors_and_variables(server):
    job = "roles:\n- &a {name: a, command: 'echo $BERTH_ROLE $X'}\n- {<<: *a, name: b}\n"
    lines = server.cli("run", "-f", "-", "-e", "X=1", "--label", input=job).stdout.splitlines()
    assert sorted(lines) == ["[a 0] a 1", "[b 0] b 1"]
    assert "several roles" in server.cli("run", "-f", "-", "-r", 2, input=job, check=False).stderr


def test_several_documents_are_one_batch(server):
    batch = "name: a\ncommand: 'true'\n---\nname: b\ncommand: 'true'\n"
    assert "job.yaml:6: queue: " in refusal(server, batch + "queue: none\n")
    numbers = server.cli("submit", "-f", "-", input=batch).stdout.split()
    assert [server.job(int(number))["name"] for number in numbers] == ["a", "b"]


@pytest.mark.parametrize(
    ("text", "flags", "error"),
    [
        (
            "command: a\nreplcas: 2\n",
            [],
            "job.yaml:2: replcas: unknown field: did you mean replicas",
        ),
        (
            "roles:\n- command: a\n  memory: 16\n",
            [],
            'job.yaml:3: roles[0].memory: "16" has no unit',
        ),
        ("command: a\nimage: team/train\n", [], "job.yaml:2: image: "),
        ("command: a\nmemory: 1G\n", ["--memory", "16m"], '--memory: "16m" is megabytes to'),
        ("command: a\n", ["--time", "30"], '--time: "30" has no unit'),
        ("command: a\n", ["--queue", "defalt"], "--queue: "),
        ("# nothing\n", [], "job.yaml has no job in it"),
        ("#!/bin/bash\n#SBATCH -N 2\n", [], "is a script"),
    ],
)
def test_a_refusal_names_its_place_and_stores_nothing(server, text, flags, error):
    assert error in refusal(server, text, *flags)
