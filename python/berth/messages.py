"""What the server says of jobs, and what a job is made of.

proto/derive.py writes this file from the schema.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from pathlib import PurePath
from typing import Literal, Optional, TypedDict, Union

JobState = Literal[
    "unspecified",
    "queued",
    "held",
    "starting",
    "running",
    "stopping",
    "succeeded",
    "failed",
    "cancelled",
]


@dataclass(frozen=True)
class Totals:
    """What all replicas ask for together."""

    replicas: int
    gpus: float
    cpu: float
    memory_bytes: float


@dataclass(frozen=True)
class Estimate:
    start_time: Optional[datetime]
    promised: bool
    """True if a reservation and time limits guarantee it; false if it is a prediction."""


class Topology(TypedDict, total=False):
    """Each is the name of a topology level, or any node label key."""

    required: str
    """All replicas share one domain of this level, or the job waits."""
    preferred: str
    """All replicas share one domain of this level if they can."""


class Toleration(TypedDict, total=False):
    """Lets replicas run on nodes with a matching taint, as in Kubernetes."""

    key: str
    """Empty matches every key."""
    operator: str
    """ "Equal" (the default) or "Exists"."""
    value: str
    effect: str
    """ "NoSchedule", "PreferNoSchedule" or "NoExecute". Empty matches all three."""


class Role(TypedDict, total=False):
    """Replicas of one command. Resources are per replica."""

    name: str
    """Lower-case letters, digits and dashes. Each of several roles needs its own. Default
    "main"."""
    topology: Topology
    """Keeps this role's replicas close together."""
    replicas: int
    """How many copies of the command run. Default 1."""
    image: str
    """The container image. Default: the queue's, else the command runs as a process."""
    command: Union[str, Sequence[Union[str, float, PurePath]]]
    """A list of words, or one line for /bin/sh. It replaces the image's entrypoint. Here, in `args`
    and in `env`, a byte that is not valid UTF-8 is written as the code point U+10FF00 plus its
    value."""
    args: Sequence[Union[str, float, PurePath]]
    """Words that follow the command, or the image's entrypoint."""
    env: Mapping[str, Union[str, float, PurePath]]
    """Environment variables."""
    workdir: Union[str, PurePath]
    """Where the command starts. Default: the submitter's folder, or the image's."""
    gpus: Union[str, float]
    """For each replica: whole GPUs, or a fraction of one."""
    gpu_type: Union[str, Sequence[str]]
    """GPU types such as "h100", in order of preference. All replicas get the same type."""
    cpu: Union[str, float]
    """Cores for each replica, as in 2, 0.5 or "500m". It is not a limit."""
    memory: str
    """For each replica, as in "16G" or "512Mi", which are both binary. It is also a limit."""
    resources: Mapping[str, Union[str, float]]
    """Any other resource that nodes offer, by name."""
    limits: Mapping[str, Union[str, float]]
    """Upper bounds on use, by resource, where they differ from the request."""
    node_selector: Mapping[str, str]
    """Labels that a node must have."""
    tolerations: Sequence[Toleration]
    """Taints of nodes that do not keep it away, as in Kubernetes."""
    template: str
    """One of the pod templates that the queue offers."""
    secret_env: Mapping[str, str]
    """Variables from the queue's secrets, each as "SECRET/KEY"."""
    secret_files: Mapping[str, str]
    """Folders, each filled with the keys of one of the queue's secrets."""
    volumes: Union[str, Sequence[str]]
    """Volumes that the queue offers, each as "NAME" or "NAME:/where"."""
    shm: str
    """The size of /dev/shm, which counts as memory."""
    port: int
    """A replica is ready once it accepts connections on this port, which it finds in BERTH_PORT.
    With 0, Berth picks one."""
    mpi: bool
    """The command runs on replica 0 alone, and the role is done when that is. Its mpirun finds a
    hostfile, and starts processes on all the replicas."""
    exclusive: bool
    """Each replica asks for all the CPUs of a node, so that no other job joins it there."""


class Slurm(TypedDict, total=False):
    """What an sbatch script needs beyond the fields of any job."""

    script: str
    """Its text, from the #! on, with raw bytes as in a `command`. It runs on replica 0 alone. Only
    the owner and operators see it."""
    tasks: int
    """What srun starts unless it is told otherwise. Default: one task for each replica."""
    tasks_per_node: int
    cpus_per_task: int
    gpus_per_task: int
    output: str
    """Files inside the job that also get the script's output, with Slurm's % patterns. Without
    `error`, both streams go to `output`."""
    error: str
    append: bool
    """Add to those files, instead of emptying them."""
    warn_script: bool
    """The job's `warn_signal` goes to the script itself, instead of the tasks that srun started."""
    requeue: bool
    """False: it never starts again unasked, and `scontrol requeue` is refused. Default true."""


class JobSpec(TypedDict, total=False):
    """One or more roles whose replicas all start together, or not at all."""

    version: int
    """Of the file format: 1."""
    name: str
    """It need not be unique. Default: the program's or the image's name."""
    queue: str
    """One of the config's queues that has no children. Default "default"."""
    time: Union[str, timedelta]
    """The time limit of each attempt, as in "90m", "2d" or "6:00:00". Default: the queue's."""
    priority: int
    """Higher starts first."""
    preemptible: bool
    """Whether the job may be evicted. In return it may use lent and reserved room."""
    topology: Topology
    """Keeps all replicas close together."""
    wait_for_nodes: bool
    """Queue the job even if no present node could ever hold it."""
    roles: Sequence[Role]
    """A job of one role may give that role's fields at its top level instead."""
    retries: int
    """How often the whole gang starts again after a failure of its own. Default 0."""
    complete_when: Union[str, Sequence[str]]
    """The job succeeds once these roles have, and the others are then stopped. Default: every
    role."""
    array: Union[str, range]
    """Runs the job once for each index, as in "0-999", "1,5,10-20:2" or "0-999%20" (20 at a
    time)."""
    after: Union[str, int, Job, Sequence[Union[str, int, Job]]]
    """Jobs that must have ended first: "41" or "success:41", "failure:41", "any:41". "41_7" is one
    task of an array."""
    exclude: Union[str, Sequence[str]]
    """Nodes that it never runs on."""
    stall_timeout: Union[str, timedelta]
    """Restart it when no replica has written output for this long."""
    start_timeout: Union[str, timedelta]
    """Give up an attempt whose replicas have not all started after this long."""
    warn_signal: str
    """Sent before the time limit and before an eviction, to the processes that handle it:
    "USR1"."""
    warn_before: Union[str, timedelta]
    """How long before those `warn_signal` is sent. Default 1m."""
    sync: Union[str, PurePath]
    """A folder that becomes each replica's working folder. The client packs it, and sets
    `upload`."""
    upload: str
    """The id of a complete Upload."""
    stdin: bool
    """The first replica's command reads its input from an attached session."""
    tty: bool
    """The first replica's command has a terminal."""
    pool: str
    """It runs only in this pool."""
    notify: Union[str, Sequence[str]]
    """Whom to tell when it ends: names of the server's webhooks, or URLs that one of them
    allows."""
    notify_on: Union[str, Sequence[str]]
    """Notify only if it ends in one of these states: "succeeded", "failed", "cancelled"."""
    slurm: Slurm
    """It is an sbatch script. It has one role, whose replicas are Slurm's nodes, and whose
    `command` is the script's name and arguments."""
    replicas: int
    """How many copies of the command run. Default 1."""
    image: str
    """The container image. Default: the queue's, else the command runs as a process."""
    command: Union[str, Sequence[Union[str, float, PurePath]]]
    """A list of words, or one line for /bin/sh. It replaces the image's entrypoint. Here, in `args`
    and in `env`, a byte that is not valid UTF-8 is written as the code point U+10FF00 plus its
    value."""
    args: Sequence[Union[str, float, PurePath]]
    """Words that follow the command, or the image's entrypoint."""
    env: Mapping[str, Union[str, float, PurePath]]
    """Environment variables."""
    workdir: Union[str, PurePath]
    """Where the command starts. Default: the submitter's folder, or the image's."""
    gpus: Union[str, float]
    """For each replica: whole GPUs, or a fraction of one."""
    gpu_type: Union[str, Sequence[str]]
    """GPU types such as "h100", in order of preference. All replicas get the same type."""
    cpu: Union[str, float]
    """Cores for each replica, as in 2, 0.5 or "500m". It is not a limit."""
    memory: str
    """For each replica, as in "16G" or "512Mi", which are both binary. It is also a limit."""
    resources: Mapping[str, Union[str, float]]
    """Any other resource that nodes offer, by name."""
    limits: Mapping[str, Union[str, float]]
    """Upper bounds on use, by resource, where they differ from the request."""
    node_selector: Mapping[str, str]
    """Labels that a node must have."""
    tolerations: Sequence[Toleration]
    """Taints of nodes that do not keep it away, as in Kubernetes."""
    template: str
    """One of the pod templates that the queue offers."""
    secret_env: Mapping[str, str]
    """Variables from the queue's secrets, each as "SECRET/KEY"."""
    secret_files: Mapping[str, str]
    """Folders, each filled with the keys of one of the queue's secrets."""
    volumes: Union[str, Sequence[str]]
    """Volumes that the queue offers, each as "NAME" or "NAME:/where"."""
    shm: str
    """The size of /dev/shm, which counts as memory."""
    port: int
    """A replica is ready once it accepts connections on this port, which it finds in BERTH_PORT.
    With 0, Berth picks one."""
    mpi: bool
    """The command runs on replica 0 alone, and the role is done when that is. Its mpirun finds a
    hostfile, and starts processes on all the replicas."""
    exclusive: bool
    """Each replica asks for all the CPUs of a node, so that no other job joins it there."""


@dataclass(frozen=True)
class Transition:
    state: JobState
    time: Optional[datetime]
    reason: str
    message: str


ReplicaState = Literal[
    "starting",
    "running",
    "ended",
]


@dataclass(frozen=True)
class Replica:
    role: str
    rank: int
    """Counts within the role."""
    node: str
    devices: list[int]
    """The node's GPUs that it was given. On Kubernetes the kubelet may pick others."""
    state: ReplicaState
    start_time: Optional[datetime]
    end_time: Optional[datetime]
    exit_code: Optional[int]
    """Neither this nor `signal` is set if the process never ran, or was lost."""
    signal: Optional[int]
    reason: str
    """Once ended: "exited", "out_of_memory", "start_failed", "time_limit", "lost" or "stopped"."""
    message: str
    """Detail of its `reason`, or of what a starting replica waits for."""
    pod: str
    """Its pod's name, if someone else made that."""
    address: str
    """Once it has started: where its peers reach it."""
    port: int
    """Its role's `port`, else MASTER_PORT."""
    ready: bool
    pool: str
    """Its node's, unless that is "default"."""
    agent: str
    """Through which its node is reached. Empty for the server's own nodes."""


@dataclass(frozen=True)
class Attempt:
    """One start of the whole gang."""

    number: int
    """From 0."""
    start_time: Optional[datetime]
    end_time: Optional[datetime]
    reason: str
    """Why it was stopped or ended."""
    message: str
    replicas: list[Replica]
    """By role, then by rank."""
    failed_replica: Optional[int]
    """The place in `replicas` of the one whose failure stopped the attempt."""


@dataclass(frozen=True)
class Failure:
    replica: Optional[Replica]
    last_lines: list[str]


@dataclass(frozen=True)
class ArrayIndices:
    count: int
    list: str
    """As in "0-4,7". Not in brief lists of jobs."""


@dataclass(frozen=True)
class Array:
    """An array's indices, by how they stand."""

    waiting: Optional[ArrayIndices]
    running: Optional[ArrayIndices]
    succeeded: Optional[ArrayIndices]
    failed: Optional[ArrayIndices]
    cancelled: Optional[ArrayIndices]


@dataclass(frozen=True)
class Task:
    """An index becomes a job with a number of its own when its turn nears."""

    array: int
    index: int


@dataclass(frozen=True)
class Job:
    """A job, as it stands."""

    id: int
    name: str
    queue: str
    owner: str = field(repr=False)
    state: JobState
    reason: str
    """Why it is in its state, as a stable code such as "resources" or "exited"."""
    message: str = field(repr=False)
    """The reason in words."""
    submit_time: Optional[datetime] = field(repr=False)
    start_time: Optional[datetime] = field(repr=False)
    """Of the latest attempt."""
    end_time: Optional[datetime] = field(repr=False)
    exit_code: Optional[int] = field(repr=False)
    """Once the job has ended, what `berth wait` exits with: the failed replica's own code, 128 plus
    its signal, 124 for a time limit, 125 for a failure not its own, 130 if cancelled."""
    totals: Optional[Totals] = field(repr=False)
    estimate: Optional[Estimate] = field(repr=False)
    """Only while queued."""
    spec: Optional[JobSpec] = field(repr=False)
    """With defaults filled in, and every role under `roles`. Only the owner and operators see what
    a role runs: its command, arguments, environment and folder."""
    history: list[Transition] = field(repr=False)
    attempts: list[Attempt] = field(repr=False)
    failure: Optional[Failure] = field(repr=False)
    """The replica whose failure stopped the gang."""
    namespace: str = field(repr=False)
    """Set if the job stands for pods that someone else made there."""
    array: Optional[Array] = field(repr=False)
    """Set if the job is an array."""
    task: Optional[Task] = field(repr=False)
    """Set if it is one index of an array."""
    ranks: list[Replica] = field(repr=False)
    """While it has room: the replicas of its attempt, by role and then by rank."""
    ready: bool = field(repr=False)
    """It runs, and no replica is still starting or yet to accept connections on its `port`."""
    retries_used: int = field(repr=False)
    """Attempts that followed a failure of its own."""
    restarts: int = field(repr=False)
    """Attempts that followed a failure that was not its own."""
    warnings: list[str] = field(repr=False)
    """What could not be checked, or may not be what was meant."""
    bridge: str = field(repr=False)
    """The bridge through which it came, if any."""


@dataclass(frozen=True)
class Explanation:
    """Why a job is where it is."""

    id: int
    state: JobState
    queue: str
    position: int
    """Its place in line in its queue, from 1. 0 if it is not queued."""
    reason: str
    message: str
    excluded_nodes: dict[str, int]
    """How many nodes each rule excludes, by the rule's code."""
    waits_for: list[int]
    """Jobs that it waits for."""
    estimate: Optional[Estimate]
    advice: list[str]
    """What would make it start sooner."""


@dataclass(frozen=True)
class SubmitJobResponse:
    job: Optional[Job]
    """In a dry run its id is 0."""
    placement: list[Replica]
    """In a dry run: the replicas' places, if it would start now."""
    explanation: Optional[Explanation]
    """In a dry run: why it would wait. Otherwise it may have advice."""
