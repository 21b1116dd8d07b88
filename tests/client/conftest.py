import pytest
from mdp_client import Client


@pytest.fixture(scope="session")
def client(server):
    with Client(server.url) as connected:
        yield connected
