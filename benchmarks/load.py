"""Mixed load on one server: `python -m benchmarks.load [--minutes 10]`.

Small and large solves, uploads, jobs, cancels and dropped connections, all at once. It fails on
any answer but the right one or a 429, and on any job that is lost.
"""

import argparse
import io
import random
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress

import httpx
import numpy as np
import psutil

from benchmarks import workloads
from benchmarks.exact import NPZ, print_header, print_row
from tests.jobs.driving import CLIFF, ENDLESS, MACHINE, MACHINE_VALUES, descendants
from tests.servers import running_server


def as_npz(table):
    file = io.BytesIO()
    np.savez(file, **table)
    return {"content": file.getvalue(), "headers": {"Content-Type": NPZ}}


UPLOAD = as_npz(workloads.random(0.1))
SLOW = {"mdp": {"example": "gambler", "params": {"goal": 1000}}, "sweep": "synchronous"}


def checked(answer):
    return answer.raise_for_status().json()


def small_solve(api):
    values = checked(api.post("/solve", json={"mdp": MACHINE}))["V"]
    assert abs(values["new"] - MACHINE_VALUES["new"]) <= 1e-6
    time.sleep(0.01)


def large_solve(api):
    assert checked(api.post("/solve", **UPLOAD))["converged"]


def stored_model(api):
    model = checked(api.post("/models", **as_npz(workloads.grid(0.2, random.getrandbits(32)))))
    assert checked(api.post("/solve", json={"mdp": {"id": model["id"]}}))["converged"]
    plot = {"json": {"mdp": {"id": model["id"]}}, "headers": {"Accept": "image/png"}}
    api.post("/solve", **plot).raise_for_status()
    api.delete(f"/models/{model['id']}").raise_for_status()


def finished_job(api):
    job = checked(api.post("/jobs", json=CLIFF | {"episodes": 500, "runs": 20}))["id"]
    assert checked(api.get(f"/jobs/{job}/result?wait=300"))["total_steps"]
    assert checked(api.post(f"/jobs/{job}/act", json={"states": [36]}))["actions"]
    api.delete(f"/jobs/{job}").raise_for_status()


def cancelled_job(api):
    job = checked(api.post("/jobs", json=ENDLESS))["id"]
    time.sleep(random.uniform(0, 2))
    assert checked(api.post(f"/jobs/{job}/cancel"))["status"] == "cancelled"


def dropped_solve(api):
    with suppress(httpx.TimeoutException):
        api.post("/solve/value-iteration", json=SLOW, timeout=random.uniform(0.01, 0.3))
    time.sleep(0.5)


def dropped_upload(api):
    def half():
        yield UPLOAD["content"][: 2**22]
        raise InterruptedError

    with suppress(InterruptedError):
        api.post("/solve", content=half(), headers=UPLOAD["headers"])
    time.sleep(0.5)


USERS = (
    *(small_solve, small_solve, large_solve, stored_model),
    *(finished_job, cancelled_job, dropped_solve, dropped_upload),
)


def repeat(act, url, until):
    tally = Counter()
    with httpx.Client(base_url=url, timeout=600) as api:
        while time.monotonic() < until:
            try:
                act(api)
                tally[act.__name__.replace("_", " ")] += 1
            except httpx.HTTPStatusError as error:
                assert error.response.status_code == 429, error.response.text
                tally["429"] += 1
    return tally


def watch(server, seconds):
    """A row for each tenth of the time."""
    print_header("until (s)", "`/healthz` median (ms)", "slowest (target 100 ms)", "memory (MB)")
    process, began = psutil.Process(server.process.pid), time.monotonic()
    with httpx.Client(base_url=server.url) as api:
        for tenth in range(1, 11):
            waits = []
            while time.monotonic() < began + seconds * tenth / 10:
                waits.append(1000 * api.get("/healthz").raise_for_status().elapsed.total_seconds())
                time.sleep(0.05)
            memory = 0
            for each in (process, *descendants(process)):
                with suppress(psutil.NoSuchProcess):
                    memory += each.memory_full_info().pss
            cells = seconds * tenth / 10, np.median(waits), max(waits), memory / 1e6
            print_row(*(f"{cell:.0f}" for cell in cells))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=10)
    seconds = 60 * parser.parse_args().minutes
    with tempfile.TemporaryDirectory() as folder, running_server(folder, warm_up=True) as server:
        until = time.monotonic() + seconds
        with ProcessPoolExecutor(len(USERS)) as users:
            tallies = [users.submit(repeat, act, server.url, until) for act in USERS]
            watch(server, seconds)
        print("\nDone:", dict(sum((tally.result() for tally in tallies), Counter())))
        unended = httpx.get(f"{server.url}/jobs?status=queued&status=running&status=failed")
        assert checked(unended)["jobs"] == []
        assert '"level": "error"' not in server.log.read_text(), server.log.read_text()[-5000:]


if __name__ == "__main__":
    main()
