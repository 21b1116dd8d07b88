"""Requests and helpers that the tests of jobs share."""

import time
from contextlib import contextmanager, suppress

import httpx
import psutil

from tests.servers import running_server, wait_until

CLIFF = {"algorithm": "q-learning", "mdp": {"example": "cliff-walking"}, "seed": 1}
TINY = CLIFF | {"episodes": 20}
ENDLESS = CLIFF | {"steps": 10**12}
SWEEP = CLIFF | {"steps": 10_000_000, "runs": 4, "vary": {"alpha": [0.1, 0.5]}}
MACHINE = {
    "gamma": 0.9,
    "transitions": [
        {"state": "new", "action": "run", "next_state": "new", "probability": 0.7, "reward": 10},
        {"state": "new", "action": "run", "next_state": "worn", "probability": 0.3, "reward": 10},
        {"state": "worn", "action": "run", "next_state": "worn", "probability": 1, "reward": 3},
        {"state": "worn", "action": "repair", "next_state": "new", "probability": 1, "reward": -5},
    ],
}
# V(new) = 10 + 0.9 (0.7 V(new) + 0.3 V(worn)), and V(worn) = -5 + 0.9 V(new).
MACHINE_VALUES = {"new": 8.65 / 0.127, "worn": -5 + 0.9 * 8.65 / 0.127}


@contextmanager
def serving(data_dir, **settings):
    """A server of its own, and a client that has it as `server`."""
    with running_server(data_dir, **settings) as server, httpx.Client(timeout=600) as client:
        client.base_url, client.server = server.url, server
        yield client


def submit(api, request, **options):
    answer = api.post("/jobs", json=request, **options)
    assert answer.status_code == 202, answer.text
    return answer.json()["id"]


def status(api, job):
    return api.get(f"/jobs/{job}").json()["status"]


def progress(api, job):
    return api.get(f"/jobs/{job}").json()["progress"]


def ending(api, job):
    return api.get(f"/jobs/{job}", params={"wait": 280}).json()


def result(api, job):
    """Without its timings, which differ from run to run."""
    ended = ending(api, job)
    assert ended["status"] == "succeeded", ended
    return untimed(api.get(f"/jobs/{job}/result").json())


def under_way(api, request):
    job = submit(api, request)
    wait_until(lambda: progress(api, job) > 0, seconds=280)
    return job


def descendants(process):
    return psutil.Process(process.pid).children(recursive=True)


def computing(process):
    """The job processes that are using a core."""
    children = [child for child in descendants(process) if _is_job_process(child, process)]
    before = [_cpu_seconds(child) for child in children]
    time.sleep(0.3)
    return [c for c, spent in zip(children, before, strict=True) if _cpu_seconds(c) > spent]


def is_gone(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def _is_job_process(child, server):
    with suppress(psutil.NoSuchProcess):
        return child.ppid() != server.pid
    return False


def _cpu_seconds(process):
    with suppress(psutil.NoSuchProcess):
        return sum(process.cpu_times()[:2])
    return 0


def untimed(node):
    if isinstance(node, dict):
        return {key: untimed(value) for key, value in node.items() if key != "seconds"}
    return [untimed(value) for value in node] if isinstance(node, list) else node
