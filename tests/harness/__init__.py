"""What the end-to-end tests and the benchmarks share."""

from harness.needs import need
from harness.server import BUILD, REPOSITORY, Job, Server, wait_for

__all__ = ["BUILD", "REPOSITORY", "Job", "Server", "need", "wait_for"]
