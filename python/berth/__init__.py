"""A client of Berth, the batch scheduler for GPU clusters. Start with Client."""

from ._client import Client, Gang
from ._errors import (
    ConflictError,
    DeniedError,
    Error,
    ExhaustedError,
    InternalError,
    InvalidError,
    JobCancelledError,
    JobError,
    JobFailedError,
    NotFoundError,
    RefusedError,
    RequestError,
    UnauthenticatedError,
    UnavailableError,
    WaitTimeoutError,
)
from ._lines import LogLine
from .messages import Job, JobSpec

__all__ = [
    "Client",
    "ConflictError",
    "DeniedError",
    "Error",
    "ExhaustedError",
    "Gang",
    "InternalError",
    "InvalidError",
    "Job",
    "JobCancelledError",
    "JobError",
    "JobFailedError",
    "JobSpec",
    "LogLine",
    "NotFoundError",
    "RefusedError",
    "RequestError",
    "UnauthenticatedError",
    "UnavailableError",
    "WaitTimeoutError",
]

# Tracebacks then name the exceptions as users import them.
for _name in __all__:
    if _name.endswith("Error"):
        globals()[_name].__module__ = __name__
