"""Every setting. Each is also an `MDP_*` environment variable."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict


def _split(given: Any) -> Any:
    return [*filter(None, map(str.strip, given.split(",")))] if isinstance(given, str) else given


CommaSeparated = Annotated[tuple[str, ...], NoDecode, BeforeValidator(_split)]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="MDP_",
        env_ignore_empty=True,
        use_attribute_docstrings=True,
        hide_input_in_errors=True,
    )

    # Where it runs
    host: str = "127.0.0.1"
    """The address to listen on."""
    port: int = 8000
    """The port to listen on."""
    data_dir: Path = Path("mdp-data")
    """Where models, jobs and results are kept."""
    warm_up: bool = True
    """Compile every kernel at start. Off, each compiles on first use, which suits development."""
    max_example_transitions: int = 50_000_000
    """The most transitions that an example's parameters may ask for."""
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    """The least that is logged. `info` gives a line for each request."""

    # Access
    api_keys: Annotated[CommaSeparated, Field(repr=False)] = ()
    """Comma-separated keys. Once there is one, requests need one."""
    api_key_owners: CommaSeparated = ()
    """A name for each key, in the same order. Keys with one name see the same stored things."""
    cors_origins: CommaSeparated = ()
    """Comma-separated sites, such as `https://example.org`, whose pages may call the service."""

    # Limits on a request

    # Storage

    # Jobs

    @model_validator(mode="after")
    def _check_owners(self) -> Self:
        if self.api_key_owners and len(self.api_key_owners) != len(self.api_keys):
            raise ValueError("MDP_API_KEY_OWNERS needs one name for each key in MDP_API_KEYS")
        if not all(re.fullmatch(r"[a-z0-9_-]{1,64}", name) for name in self.api_key_owners):
            raise ValueError("a name in MDP_API_KEY_OWNERS may hold only a-z, 0-9, _ and -")
        return self
