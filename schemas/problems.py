"""An error, as its caller sees it."""

from pydantic import ConfigDict

from schemas.base import Schema


class ProblemDetails(Schema):
    """An error (RFC 9457). Some types add fields, such as `faults`, `state` or `trace`."""

    model_config = ConfigDict(extra="allow")

    type: str
    """The kind of error, such as `invalid-model`. It is stable."""
    title: str
    status: int
    detail: str
    """The cause, and what to do."""
