"""The same scripts under Debian's Slurm and under Berth. docs/slurm.md names each difference."""

import re

import pytest

from harness import REPOSITORY, Server, wait_for
from harness.real_slurm import GPUS, NODES, real_slurm
from harness.sbatch import write_script

DOCUMENT = (REPOSITORY / "docs/slurm.md").read_text()
# These depend on the cluster, or on chance. Only their presence is compared.
VARYING = re.compile(
    "SLURM_(JOB_?ID|ARRAY_JOB_ID|TASK_PID|JOB_PARTITION|CLUSTER_NAME|SUBMIT_HOST|"
    "LAUNCH_NODE_IPADDR|SRUN_COMM_HOST|JOB_GPUS|STEP_GPUS)"
)
# Each script's directives, and the steps that it runs one after the other.
SCRIPTS = {
    "-N3": ["", "-n2", "-N2", "-n5 -O", "-N2 -w $n2,$n1", "-N2 -x $n0", "-N1 -n1 -w $n1"],
    "-N3 --ntasks-per-node=2 -c2 --mem=1G -t5": ["", "-n4", "-m cyclic", "-N2 -r1 -n2", "-c1"],
    "-N3 -n6 --gpus-per-task=2 --mem-per-cpu=100": ["", "-n3", "--gpus-per-task=1"],
    "-N3 --ntasks-per-node=4 --gpus-per-node=4": ["", "--gpu-bind=single:1", "--gpu-bind=closest"],
    "-N3 --ntasks-per-node=2 --gres=gpu:4": ["--gres=gpu:2", "-N1 -n1 --gpus=1"],
    "-n4 --array=3-7:4%1": ["", "-n2"],
}
REPORT = """
env | grep -E '^(SLURM|SRUN|CUDA_VIS|ENVIRONMENT|RANK|WORLD)' | sed "s/^/$1 $SLURM_PROCID /"
"""


def script_of(directives, steps):
    lines = [
        f"#SBATCH -J same {directives}",
        "set -- $(scontrol show hostnames); n0=$1 n1=$2 n2=$3",
    ]
    lines += ["exec >result$SLURM_ARRAY_TASK_ID", "sh report script"]
    lines += [f"srun {step} sh report step{number}" for number, step in enumerate(steps)]
    return "\n".join([*lines, "touch done$SLURM_ARRAY_TASK_ID"])


def results(folder, array):
    """Each variable, by array index, step and task. Nodes and GPUs count within the job."""
    found = {}
    for index in ["3", "7"] if array else [""]:
        wait_for((folder / f"done{index}").exists, f"the script in {folder}", timeout=180)
        text = (folder / f"result{index}").read_text().replace(str(folder), "FOLDER")
        text = re.sub(r"127\.0\.0\.(\[[-,\d]+\]|\d)", lambda m: "main-" + shifted(m[1]), text)
        if array:
            text = re.sub(r"main-\d|localhost", "NODE", text)
        for step, task, name, value in re.findall(r"(\w+) (\d+) (\w+)=(.*)", text):
            if name == "CUDA_VISIBLE_DEVICES":
                value = [int(gpu) % GPUS for gpu in value.split(",") if gpu]
            if value != []:
                found[index, step, task, name] = "" if VARYING.fullmatch(name) else value
    return found


def shifted(numbers):
    return re.sub(r"\d", lambda digit: str(int(digit[0]) - 1), numbers)


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    machine = {"cpu": 64, "memory": "256Gi", "gpus": GPUS * NODES}
    with real_slurm() as slurm, Server(config={"machine": machine}) as server:
        folders = {}
        for directives, steps in SCRIPTS.items():
            folders[directives] = [tmp_path_factory.mktemp(name) for name in ("slurm", "berth")]
            for folder in folders[directives]:
                (folder / "report").write_text(REPORT)
                write_script(folder, script_of(directives, steps))
            theirs, ours = folders[directives]
            assert "Submitted" in slurm.run("sbatch", "job.sh", cwd=theirs)
            # Unasked, Berth gives a job with GPUs a share of its node's CPUs.
            cpus = ["--cpu", 1] if "gpu" in directives else []
            server.cli("run", *cpus, "job.sh", cwd=ours)
        return {
            directives: [results(folder, "array" in directives) for folder in pair]
            for directives, pair in folders.items()
        }


@pytest.mark.parametrize("directives", SCRIPTS)
def test_tasks_and_variables_are_the_same(outcomes, directives):
    theirs, ours = outcomes[directives]
    assert {key[:3] for key in theirs} == {key[:3] for key in ours}
    assert len({key[1] for key in ours}) == len(SCRIPTS[directives]) + 1
    different = {
        key: (theirs[key], ours[key]) for key in theirs.keys() & ours if theirs[key] != ours[key]
    }
    assert different == {}
    table = DOCUMENT.split("### Variables that differ")[1].split("\n#")[0]
    only_in_one = {key[3] for key in theirs.keys() ^ ours}
    assert {name for name in only_in_one if f"`{name}`" not in table} == set()
