"""The client."""

from __future__ import annotations

import contextlib
import math
import re
import time
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Optional, Union

from . import _discovery, _errors, _transport
from ._command import log
from ._discovery import FilePath
from ._encoding import decode, duration
from ._lines import LogLine, lines_of
from ._submission import Source, Submission
from ._transport import Request
from .messages import Explanation, Job, JobSpec, JobState, SubmitJobResponse

if TYPE_CHECKING:
    from typing_extensions import Unpack

# A job, its number, or an array's task as in "42_7".
JobName = Union[Job, int, str]

_END_STATES = ("succeeded", "failed", "cancelled")
# In seconds. How long one request waits, and how long the end of a gang is awaited.
_TURN = 20.0
_LONGEST_STOP = 120.0


@dataclass(frozen=True)
class Gang:
    """A job whose ranks are all ready."""

    job: Job
    """As it was when it became ready. Its `ranks` have each one's role, node, address and port."""
    addresses: list[str]
    """Each rank's HOST:PORT, by role and then by rank."""


def _about(job: JobName, verb: str, action: str, **query: object) -> Request:
    name = re.fullmatch(r"([0-9]+)(?:_(.+))?", str(job.id if isinstance(job, Job) else job))
    if not name:
        raise _errors.InvalidError(f'{job!r} is not a job: give a Job, its number, or "42_7"')
    return Request(
        verb,
        f"/v1/jobs/{name[1]}{action}",
        {"index": name[2], **query},
        is_repeatable=action not in ("/hold", "/release"),
    )


def _check_is_same(known: Job, seen: Job) -> None:
    """A restored database gives numbers out again. The times of tasks and others' pods change."""
    if not known.task and not known.namespace and known.submit_time != seen.submit_time:
        raise _errors.NotFoundError(
            f"the server has forgotten job {known.id}, and has given its number to another: "
            "its database was restored or replaced"
        )


def _check_timeout(timeout: Optional[float]) -> float:
    if timeout is not None and not (isinstance(timeout, (int, float)) and timeout >= 0):
        raise _errors.InvalidError(f"give seconds from 0 up, not {timeout!r}", "timeout")
    return math.inf if timeout is None else timeout


class Client:
    """Talks to one Berth server. It holds nothing open, and threads may share it.

    Without arguments it finds the server as the berth command does. `server` is an address, several
    joined by commas, or a name from `berth login`; `state` is a state folder on this machine.
    `token` and `ca_file` take the place of BERTH_TOKEN and BERTH_CA_FILE.
    """

    def __init__(
        self,
        server: Optional[str] = None,
        *,
        token: Optional[str] = None,
        ca_file: Optional[FilePath] = None,
        state: Optional[FilePath] = None,
    ) -> None:
        self._transport = _transport.Transport(_discovery.find(server, token, ca_file, state))

    def __repr__(self) -> str:
        return f"<berth.Client of {self._transport.target}>"

    def submit(
        self,
        spec: Source = None,
        /,
        *,
        idempotency_key: Optional[str] = None,
        **fields: Unpack[JobSpec],
    ) -> Job:
        """Submits a job, and returns it once it is stored.

        The job is `spec`, a dict or a job file's path, with `fields` on top; or just `fields`.
        Submitting it again under the same `idempotency_key` gives the first job, and no other.
        """
        key = uuid.uuid4().hex if idempotency_key is None else idempotency_key
        return self._get_new(Submission(self._transport, spec, fields).send(key))

    def dry_run(self, spec: Source = None, /, **fields: Unpack[JobSpec]) -> SubmitJobResponse:
        """Raises what `submit` would, and stores nothing.

        The reply has a `placement` if the job would start now, and else an `explanation`.
        """
        return decode(Submission(self._transport, spec, fields).dry_run(), SubmitJobResponse)

    def get(self, job: JobName) -> Job:
        """The job as it is now."""
        return self._job(_about(job, "GET", ""))

    def why(self, job: JobName) -> Explanation:
        """What keeps the job waiting, when it starts, and what would make that sooner."""
        return decode(self._transport.call(_about(job, "GET", "/why")), Explanation)

    def wait(
        self,
        job: JobName,
        *,
        timeout: Optional[float] = None,
        ready: bool = False,
        check: bool = True,
    ) -> Job:
        """Returns the job once it has ended or, with `ready`, once all its ranks are ready.

        If it fails, is cancelled, or ends before it is ready, that raises a JobError, unless
        `check` is false. After `timeout` seconds it raises WaitTimeoutError, and the job goes on.
        """
        seconds = _check_timeout(timeout)
        deadline = time.monotonic() + seconds
        known = self._known(job, deadline)
        while True:
            turn = duration(min(max(deadline - time.monotonic(), 0.001), _TURN))
            request = _about(job, "GET", "/wait", ready=ready, timeout=turn)
            reply = self._transport.call(request, _transport.FOLLOWING_PATIENCE, deadline)
            seen = decode(reply, Job)
            _check_is_same(known, seen)
            if seen.state in _END_STATES:
                if check and (ready or seen.state != "succeeded"):
                    raise _errors.from_end(seen)
                return seen
            if ready and seen.ready:
                return seen
            if time.monotonic() >= deadline:
                raise _errors.from_timeout(seen, seconds)

    def logs(
        self,
        job: JobName,
        *,
        follow: bool = False,
        role: Optional[str] = None,
        rank: Optional[int] = None,
        attempt: Optional[int] = None,
    ) -> Iterator[LogLine]:
        """The job's output so far or, with `follow`, as it comes until the job has ended."""
        request = _about(job, "GET", "/logs", follow=follow, role=role, rank=rank, attempt=attempt)
        return lines_of(self._follow(job, request) if follow else self._transport.stream(request))

    def cancel(self, job: JobName) -> Job:
        """Returns at once, while the job may still be stopping. One that has ended is unchanged."""
        return self._job(_about(job, "POST", "/cancel"))

    def hold(self, job: JobName) -> Job:
        """Keeps a queued job from starting. It keeps its age."""
        return self._job(_about(job, "POST", "/hold"))

    def release(self, job: JobName) -> Job:
        """Lets a held job start."""
        return self._job(_about(job, "POST", "/release"))

    def list(
        self,
        *,
        state: Union[JobState, Sequence[JobState], None] = None,
        queue: Optional[str] = None,
        owner: Optional[str] = None,
        search: Optional[str] = None,
        array: Union[Job, int, None] = None,
        full: bool = False,
    ) -> Iterator[Job]:
        """Jobs, newest first. Pages are fetched as they are needed.

        `search` is a part of the name, and `array` lists that array's tasks. Only with `full` does
        each job have its spec, history and attempts.
        """
        query: dict[str, object] = {
            "state": state,
            "queue": queue,
            "owner": owner,
            "search": search,
            "array": array,
            "full": full,
            "pageSize": 100 if full else 1000,
        }
        while True:
            page = self._transport.call(Request("GET", "/v1/jobs", query))
            yield from (decode(job, Job) for job in page["jobs"])
            if not page["nextPageToken"]:
                return
            query["pageToken"] = page["nextPageToken"]

    @contextlib.contextmanager
    def gang(
        self, spec: Source = None, /, *, timeout: Optional[float] = None, **fields: Unpack[JobSpec]
    ) -> Iterator[Gang]:
        """Submits a job as `submit` does, and yields it once all its ranks are ready.

        However the block or the wait for the ranks is left, the job is then cancelled, and its end
        awaited. `timeout` bounds the wait for the ranks, in seconds.
        """
        _check_timeout(timeout)
        submission, key = Submission(self._transport, spec, fields), uuid.uuid4().hex
        number = None
        try:
            number = submission.send(key)
            job = self.wait(self._get_new(number), timeout=timeout, ready=True)
            yield Gang(job, [_discovery.authority(each.address, each.port) for each in job.ranks])
        except BaseException as cause:
            # What went wrong first is what the caller should see.
            try:
                if number is None and not isinstance(cause, _errors.Error):
                    # The server may have the job already, and only its key leads there.
                    number = submission.send(key)
                if number is not None:
                    self._free(number)
            except _errors.Error as error:
                log.warning("berth: %s", error)
            raise
        self._free(number)

    def _job(self, request: Request) -> Job:
        return decode(self._transport.call(request), Job)

    def _known(self, job: JobName, deadline: float = math.inf) -> Job:
        if isinstance(job, Job):
            return job
        request = _about(job, "GET", "")
        return decode(self._transport.call(request, _transport.FOLLOWING_PATIENCE, deadline), Job)

    def _follow(self, job: JobName, request: Request) -> Iterator[Any]:
        known = self._known(job)
        yield from self._transport.stream(
            request,
            _transport.FOLLOWING_PATIENCE,
            lambda: _check_is_same(known, self._known(known.id if isinstance(job, Job) else job)),
        )

    def _get_new(self, number: int) -> Job:
        job = self.get(number)
        for warning in job.warnings:
            log.warning("berth: job %d: %s", number, warning)
        return job

    def _free(self, number: int) -> None:
        try:
            self.cancel(number)
        except _errors.RequestError as error:
            message = f"job {number} may still run, so try `berth cancel {number}`: {error}"
            raise type(error)(message) from None
        # It is bound to end, so a long grace period is no reason to fail.
        with contextlib.suppress(_errors.WaitTimeoutError, _errors.UnavailableError):
            self.wait(number, timeout=_LONGEST_STOP, check=False)
