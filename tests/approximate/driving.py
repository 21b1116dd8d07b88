"""Datasets and jobs on a running server."""


def store(api, rows, **options):
    """Each row is a state, action, reward, next state and perhaps `terminated`."""
    names = "state", "action", "reward", "next_state", "terminated"
    steps = [dict(zip(names, row, strict=False)) for row in rows]
    answer = api.post("/datasets", json={"transitions": steps} | options)
    assert answer.status_code == 201, answer.text
    return answer.json()["id"]


def finished(api, algorithm="fitted-q-iteration", **request):
    answer = api.post("/jobs", json={"algorithm": algorithm, "seed": 1} | request)
    assert answer.status_code == 202, answer.text
    return api.get(answer.headers["location"], params={"wait": 280}).json()


def learn(api, algorithm="fitted-q-iteration", **request):
    """The result, with the job's id as `job`."""
    job = finished(api, algorithm, **request)
    assert job["status"] == "succeeded", job["error"]
    return api.get(f"/jobs/{job['id']}/result").json() | {"job": job["id"]}


def act(api, result, states):
    answer = api.post(f"/jobs/{result['job']}/act", json={"states": states})
    assert answer.status_code == 200, answer.text
    return answer.json()
