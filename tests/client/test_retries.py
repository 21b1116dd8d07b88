"""Retries, against a scripted transport and a clock that only sleeping moves."""

import email.utils
import time

import httpx
import numpy as np
import pytest
from mdp_client import Client, ServiceError, Unreachable

JOB = {"id": "1", "algorithm": "sarsa", "status": "queued", "progress": 0}
MODEL = {"P": np.ones((1, 1, 1)), "R": np.ones(1)}


@pytest.fixture
def pauses(monkeypatch):
    slept = []
    monkeypatch.setattr(time, "sleep", slept.append)
    monkeypatch.setattr(time, "monotonic", lambda: 1 + sum(slept))
    return slept


def scripted(*script, **settings):
    """A client whose service plays the script, and then its last entry forever."""
    requests = []

    def answer(request):
        requests.append(request)
        step = script[min(len(requests), len(script)) - 1]
        if isinstance(step, Exception):
            raise step
        return step

    return Client("localhost:1", transport=httpx.MockTransport(answer), **settings), requests


def refusal(status, **headers):
    problem = {"type": "some-kind", "status": status, "detail": "Do this instead."}
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return httpx.Response(
        status, json=problem, headers=headers | {"content-type": "application/problem+json"}
    )


def test_a_retried_submit_is_the_same_request(pauses):
    accepted = httpx.Response(202, json=JOB)
    script = httpx.ReadError("lost"), refusal(429, retry_after="7"), refusal(503), accepted
    client, requests = scripted(*script, key="secret")
    assert client.submit(MODEL, "sarsa", gamma=0.9).status == "queued"
    assert len(requests) == 4
    assert len({(sent.headers["Idempotency-Key"], sent.content) for sent in requests}) == 1
    assert requests[0].headers["Authorization"] == "Bearer secret"
    assert 7 <= pauses[1] < 8

    client.submit(MODEL, "sarsa", gamma=0.9)
    assert requests[-1].headers["Idempotency-Key"] != requests[0].headers["Idempotency-Key"]


def test_retry_after_may_be_a_date(pauses):
    date = email.utils.formatdate(time.time() + 30, usegmt=True)
    client, _ = scripted(refusal(503, retry_after=date), httpx.Response(200, json=JOB))
    client.job("1")
    assert 25 < pauses[0] < 31


@pytest.mark.parametrize("status", [400, 401, 409, 413, 422, 500])
def test_a_refusal_is_raised_at_once(pauses, status):
    client, requests = scripted(refusal(status))
    with pytest.raises(ServiceError, match=r"^Do this instead\.$") as raised:
        client.solve(MODEL)
    assert (raised.value.type, raised.value.status, len(requests)) == ("some-kind", status, 1)


def test_retries_end(pauses):
    client, _ = scripted(httpx.Response(502, text="<h1>Bad gateway</h1>"), retry_seconds=20)
    with pytest.raises(ServiceError, match="502 Bad Gateway"):
        client.job("1")
    assert 15 <= sum(pauses) <= 20


def test_a_restart_is_waited_for_and_a_wrong_address_is_not(pauses):
    down, up = httpx.ConnectError("refused"), httpx.Response(200, json=JOB)
    with pytest.raises(Unreachable, match="localhost:1"):
        scripted(down)[0].job("1")
    assert sum(pauses) <= 2
    assert scripted(up, *[down] * 10, up)[0].job("1").refresh().id == "1"


def test_a_request_that_breaks_every_connection_is_given_up(pauses):
    client, requests = scripted(httpx.Response(200, json=JOB), httpx.ReadError("reset"))
    client.job("1")
    with pytest.raises(Unreachable):
        client.solve(MODEL)
    assert len(requests) == 5
