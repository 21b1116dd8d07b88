import numpy as np
import pandas as pd
import pytest
from mdp_client import JobCancelled, ServiceError, StillRunning

CLIFF = {"example": "cliff-walking"}


def test_learning_with_a_progress_bar(client, capsys):
    job = client.submit(CLIFF, "q-learning", episodes=500, runs=3, alpha=0.5, epsilon=0.1, seed=1)
    result = job.wait(progress=True)
    assert "[########################] 100%" in capsys.readouterr().err
    assert result.curves["return"].mean.shape == result.curves["steps"].stderr.shape == (500,)
    assert result.evaluation["policy_value"].tolist() == pytest.approx([-13] * 3)
    assert (result.seed, result.action(36), result.action(47)) == (1, "up", None)
    assert job.act(np.array([36, 47])).actions == ["up", None]
    assert job.id in [listed.id for listed in client.jobs("succeeded")]
    job.delete()
    with pytest.raises(ServiceError) as refusal:
        client.job(job.id)
    assert refusal.value.type == "not-found"


def test_variants(client):
    walk, vary = {"example": "random-walk"}, {"alpha": np.array([0.1, 0.2])}
    job = client.submit(walk, "td-lambda", policy="uniform", episodes=5, lambda_=0.5, vary=vary)
    variants = job.wait().variants
    assert [variant["varied"] for variant in variants] == [{"alpha": 0.1}, {"alpha": 0.2}]
    assert variants[1].V.shape == variants[1].states.shape == (21,)
    assert job.document["request"]["lambda"] == 0.5


def test_acting_on_features(client):
    car = {"example": "mountain-car"}
    job = client.submit(car, "sarsa", episodes=5, function={"type": "tiles"}, seed=1)
    job.wait()
    by_name = job.act(pd.DataFrame({"velocity": [0.01], "position": [-0.5]}))
    assert by_name == job.act(np.array([[-0.5, 0.01]]))
    assert by_name.actions[0] in (0, 1, 2)


def test_a_wait_times_out_and_a_job_is_cancelled(client):
    job = client.submit(CLIFF, "sarsa", episodes=10**9)
    with pytest.raises(StillRunning):
        job.wait(timeout=0.1)
    assert job.cancel().status == "cancelled"
    with pytest.raises(JobCancelled):
        job.wait()


def test_a_failed_job_raises_the_service_s_message(client):
    loop = [{"state": "spin", "action": "go", "next_state": "spin", "probability": 1, "reward": 1}]
    with pytest.raises(ServiceError, match="spin") as failure:
        client.submit(loop, "auto", gamma=1).wait()
    assert failure.value.type == "infinite-value"


def test_the_same_key_gives_the_same_job(client):
    model = {"P": np.ones((1, 1, 1)), "R": np.ones(1), "gamma": 0.5}
    first, second = (client.submit(model, "auto", idempotency_key="nightly") for _ in range(2))
    assert first.id == second.id
    assert second.wait().V.tolist() == pytest.approx([2], abs=1e-6)
