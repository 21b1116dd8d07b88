"""Every setting. Each is also an `MDP_*` environment variable."""

from pathlib import Path

from pydantic_settings import BaseSettings, SettingsConfigDict


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="MDP_", env_ignore_empty=True, use_attribute_docstrings=True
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

    # Access

    # Limits on a request

    # Storage

    # Jobs
