"""The exceptions."""

from collections.abc import Mapping
from typing import Any, ClassVar

from .messages import Job


class Error(Exception):
    """The base of all Berth's exceptions."""


class RequestError(Error):
    """A request did not work. Each of the API's error codes has a subclass."""

    code: ClassVar[str] = ""

    def __init__(self, message: str, field: str = "", retry_after_seconds: int = 0) -> None:
        super().__init__(message, field, retry_after_seconds)
        self.message = message
        self.field = field
        """The field at fault, as in "roles[1].memory". It may be empty."""
        self.retry_after_seconds = retry_after_seconds
        """After how long the same request may work. 0 if that is not known."""

    def __str__(self) -> str:
        return f"{self.field}: {self.message}" if self.field else self.message


class InvalidError(RequestError):
    """The request is malformed."""

    code = "invalid"


class UnauthenticatedError(RequestError):
    """The token is missing, unknown, expired or revoked."""

    code = "unauthenticated"


class DeniedError(RequestError):
    """The caller may not do this, or the server's certificate is not trusted."""

    code = "denied"


class NotFoundError(RequestError):
    """There is no such job."""

    code = "not_found"


class ConflictError(RequestError):
    """It clashes with something that exists, as an idempotency key that made another job."""

    code = "conflict"


class RefusedError(RequestError):
    """It is well formed but cannot be honoured, like a job that no node could hold."""

    code = "refused"


class ExhaustedError(RequestError):
    """The caller or the server is at a limit."""

    code = "exhausted"


class InternalError(RequestError):
    """A fault in the server, or a reply that is not Berth's."""

    code = "internal"


class UnavailableError(RequestError):
    """The server cannot be reached, or cannot act now. Trying again later may work."""

    code = "unavailable"


class JobError(Error):
    """A job did not get where it was awaited."""

    def __init__(self, message: str, job: Job) -> None:
        super().__init__(message)
        self.job = job
        """As it was last seen."""

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (str(self), self.job)


class JobFailedError(JobError):
    """It failed. `job` has the `reason`, the `exit_code` and the `failure`."""


class JobCancelledError(JobError):
    """It was cancelled."""


class WaitTimeoutError(JobError, TimeoutError):
    """The timeout passed first."""


_BY_CODE = {each.code: each for each in RequestError.__subclasses__()}


def from_reply(reply: Mapping[str, Any]) -> RequestError:
    """Given the API's Error."""
    kind = _BY_CODE.get(reply["code"], RequestError)
    return kind(reply["message"], reply.get("field", ""), reply.get("retryAfterSeconds", 0))


def _standing(job: Job) -> str:
    return f"{job.state}: {job.message}" if job.message else job.state


def from_end(job: Job) -> JobError:
    """For a job that has ended, where that was not hoped for."""
    if job.state == "succeeded":
        return JobError(f"job {job.id} ended before it was seen ready", job)
    if job.state == "cancelled":
        how = job.message if job.message.startswith("cancelled") else _standing(job)
        return JobCancelledError(f"job {job.id} was {how}", job)
    lines = job.failure.last_lines if job.failure else []
    quoted = "".join(f"\n  | {line}" for line in lines)
    return JobFailedError(f"job {job.id} {_standing(job)}{quoted}", job)


def from_timeout(job: Job, timeout: float) -> WaitTimeoutError:
    message = f"after {timeout:g} s, job {job.id} is {_standing(job)}"
    if missing := [each for each in job.ranks if not each.ready and each.state != "ended"]:
        first = missing[0]
        deaf = first.state == "running"
        cause = f"nothing listens on port {first.port}" if deaf else first.message or "starting"
        message += f"\nRanks not ready: {len(missing)}. {first.role} {first.rank}: {cause}"
    return WaitTimeoutError(message, job)
