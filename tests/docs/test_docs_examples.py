"""The manual's examples work as shown. docs/writing.md says how a page marks them."""

import ast
import json
import re
import shutil
import subprocess

import pytest
import yaml

from harness import REPOSITORY, Server
from harness.chart import CHART
from harness.cluster import binary
from harness.manual.pages import PAGES, Block
from harness.manual.playground import follow, mismatch, steps_of
from harness.manual.verbs import commands_in, misuse, split_verb

# What the examples that are not run take for granted.
CONFIG = """
queues:
  - name: vision
    templates: [profiled]
    secrets: [wandb, aws]
    volumes: &volumes
      - {name: data, source: {emptyDir: {}}}
      - {name: checkpoints, source: {emptyDir: {}}}
  - {name: default, volumes: *volumes}
templates: [{name: profiled}]
pools: [{name: big}, {name: cloud}, {name: east}]
webhooks:
  - {name: vision-chat, url: "http://127.0.0.1:9/", onRequest: true}
  - {name: own-chat, urlPrefix: "https://chat.example.com/hooks/"}
"""


def pages_with(wanted):
    pages = [page for page in PAGES.values() if any(map(wanted, page.blocks))]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@pytest.fixture(scope="module")
def nodeless():
    """A server that judges jobs, and can start none."""
    with Server("--backend", "none", "--grpc-listen", "127.0.0.1:0", config=CONFIG) as server:
        shutil.copytree(REPOSITORY / "examples", server.folder / "work/examples")
        (server.folder / "work/job.yaml").write_text("command: [python, train.py]")
        shutil.copy(
            REPOSITORY / "examples/slurm/torchrun.sbatch", server.folder / "work/train.sbatch"
        )
        (server.folder / "work/one-job.swf").write_text(
            "1 0 0 9 1 -1 -1 1 9 -1 1 1 1 1 1 1 -1 -1\n"
        )
        server.submit("--", "true")
        yield server


def refusal(server, *words, **options):
    done = server.cli(*words, check=False, cwd=server.folder / "work", **options)
    return done.stderr if done.returncode else None


def complaint_about_command(server, words):
    """Checks what can be checked of a command without carrying it out."""
    if words[0] == "helm" and words[1] in ("install", "upgrade") and "deploy/helm/berth" in words:
        # The chart refuses unknown values. Any file will do for one that is only copied.
        given = [
            f"{flag}={re.sub('=.*', f'={CHART}/Chart.yaml', value) if 'file' in flag else value}"
            for flag, value in zip(words, words[1:], strict=False)
            if flag.startswith("--set")
        ]
        done = subprocess.run([binary("helm"), "template", CHART, *given], capture_output=True)
        return done.stderr.decode() if done.returncode else None
    if words[0] != "berth":
        return None
    verb, rest = split_verb(words[1:])
    if (wrong := misuse(words[1:])) or verb not in ("run", "submit") or "--server" in words:
        return wrong
    return refusal(server, "submit", "--dry-run", *(word for word in rest if word != "--label"))


def complaint_about_script(server, script, *, is_run=False):
    parsed = subprocess.run(["bash", "-n"], input=script, capture_output=True, text=True)
    if parsed.returncode:
        return parsed.stderr
    complaints = [
        (words[0] == "berth" and misuse(words[1:]))
        if is_run
        else complaint_about_command(server, words)
        for words in commands_in(script)
    ]
    return next(filter(None, complaints), None)


def complaint_about_yaml(server, text, path):
    """It must be a job, a config, a list of nodes, or objects of Kubernetes."""
    if all({"apiVersion", "kind"} <= part.keys() for part in yaml.safe_load_all(text)):
        return None
    readers = [
        ("config", "check", path),
        ("submit", "--dry-run", "-f", path),
        ("simulate", "one-job.swf", "--cluster", path),
    ]
    complaints = []
    for words in readers:
        if not (complaint := refusal(server, *words)):
            return None
        complaints.append(complaint)
    return "".join(complaints)


def complaint_about_block(server, block):
    if block.language in ("sh", "console"):
        return complaint_about_script(server, block.script(), is_run=block.runs)
    if block.language == "yaml" and "not run" not in block.markers:
        path = server.folder / "work/block.yaml"
        path.write_text(block.text)
        return complaint_about_yaml(server, block.text, path)
    parsers = {"python": ast.parse, "json": json.loads, "yaml": yaml.compose, "text": str}
    if block.language not in parsers:
        return f"label it as sh, console, {', '.join(parsers)}"
    parsers[block.language](block.text)
    return None


@pages_with(lambda block: block.runs)
def test_following_a_page_gives_what_it_shows(page, tmp_path):
    problems = follow([step for block in page.blocks for step in steps_of(block)], tmp_path)
    assert not problems, "\n".join(problems)


@pages_with(bool)
def test_every_block_is_valid(page, nodeless):
    complaints = {block.place: complaint_about_block(nodeless, block) for block in page.blocks}
    assert not any(complaints.values()), "\n".join(f"{p}: {c}" for p, c in complaints.items() if c)


@pytest.mark.parametrize(
    "name", sorted(str(p.relative_to(REPOSITORY)) for p in REPOSITORY.glob("examples/**/*.yaml"))
)
def test_an_example_file_and_the_commands_in_its_comment_are_valid(name, nodeless):
    text = (REPOSITORY / name).read_text()
    assert not complaint_about_yaml(nodeless, text, name)
    script = "\n".join(re.findall(r"^#   (.*)", text, re.MULTILINE))
    assert not complaint_about_script(nodeless, script)


def test_the_playground_notices_what_goes_wrong(tmp_path):
    blocks = [
        Block(
            "right",
            "console",
            "$ berth run -- sh -c 'exit 3'\nberth: job 1 ...\n...\n$ echo $?\n3\n",
        ),
        Block("other", "console", "$ echo one\ntwo\n"),
        Block("unshown", "console", "$ echo one\n"),
        Block("python", "python", "raise SystemExit(4)\n"),
        Block("failed", "sh", "false\ntrue\n"),
    ]
    problems = follow([step for block in blocks for step in steps_of(block)], tmp_path)
    assert [problem.splitlines()[0] for problem in problems] == [
        "other: it did not print: two",
        "unshown: it also printed: one",
        "python: it exited with 4",
        "failed: it failed or never ended",
    ]


def test_only_times_and_what_is_left_out_may_differ():
    assert not mismatch(["b  ran 1m5s at 14:02", "a ..."], "a 7\nb ran 20ms at 09:30\n")
    assert mismatch(["rank 0 of 4"], "rank 0 of 5\n")
    assert not mismatch(["rank 0 of 4"], "rank 0 of 5\n", figures_vary=True)


@pytest.mark.parametrize(
    ("language", "text", "complaint"),
    [
        ("sh", "berth submit --time 30 -- true", "--time"),
        ("sh", "berth ls 'open", "unexpected EOF"),
        ("sh", "helm install berth deploy/helm/berth --set obsrve=true", "obsrve"),
        ("yaml", "queues: [{name: a, guarante: {}}]", "did you mean guarantee"),
        ("yaml", "{command: ls, replicas: many}", "replicas"),
    ],
)
def test_the_check_of_blocks_notices_mistakes(language, text, complaint, nodeless):
    markers = {"not run": "for the test"} if language == "sh" else {}
    assert complaint in complaint_about_block(nodeless, Block("", language, text, markers))
