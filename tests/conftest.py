import os
from pathlib import Path

import httpx
import pytest

from tests.servers import running_server


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    with running_server(tmp_path_factory.mktemp("data")) as started:
        yield started


@pytest.fixture(scope="session")
def api(server):
    """A client of the one real server that most tests share."""
    with httpx.Client(base_url=server.url, timeout=300) as client:
        yield client


@pytest.fixture(scope="session")
def reference():
    """The folder of outside models with published values."""
    if "MDP_REFERENCE_DATA" not in os.environ:
        pytest.skip("MDP_REFERENCE_DATA is not set")
    return Path(os.environ["MDP_REFERENCE_DATA"])
