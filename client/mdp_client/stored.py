"""Things kept by the service. Pass one wherever a model goes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class StoredModel:
    id: str
    summary: Mapping[str, Any]
    """The counts of states, actions and transitions, and the rest of what the service says."""


@dataclass(frozen=True)
class Dataset:
    id: str
    summary: Mapping[str, Any]
