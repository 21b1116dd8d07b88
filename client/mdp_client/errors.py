"""The one exception tree."""

from collections.abc import Mapping
from typing import Any


class MdpError(Exception):
    """Whatever goes wrong between the client and the service."""


class ServiceError(MdpError):
    """The service refused a request, or a job failed. The message is the service's own."""

    def __init__(self, problem: Mapping[str, Any]) -> None:
        super().__init__(problem)
        self.problem = problem
        self.type: str = problem["type"]
        self.status: int = problem["status"]
        self.detail: str = problem["detail"]

    def __str__(self) -> str:
        return self.detail


class Unreachable(MdpError):
    """The service gave no answer, even after retries."""


class JobCancelled(MdpError):
    """The job was cancelled, so it has no result."""


class StillRunning(MdpError, TimeoutError):
    """The wait is over, and the job goes on."""
