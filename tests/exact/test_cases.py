"""Small inputs that other solvers get wrong, and outside models with published values."""

import io
import json
from pathlib import Path

import numpy as np
import pytest

from tests.exact.models import OPTIMISERS

CASES = json.loads(Path(__file__).with_name("cases.json").read_text())
NPZ = "application/x-npz"


@pytest.mark.parametrize(
    ("method", "options"),
    [
        *((method, {}) for method in OPTIMISERS),
        ("linear-program", {}),
        ("value-iteration", {"sweep": "synchronous"}),
        ("value-iteration", {"sweep": "in-place"}),
        ("policy-iteration", {"sweep": "in-place", "theta": 0.01}),
    ],
)
@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_case(solve, case, method, options):
    answer = solve(method, case["mdp"], case.get("status", 200), **options)
    if "status" in case:
        assert all(word in answer["detail"] for word in case["mentions"])
        return
    assert answer["converged"] and answer["error_bound"] <= answer["tolerance"]
    assert answer["tolerance"] <= 1e-6 * max(map(abs, case["V"].values())) or (
        answer["tolerance"] <= 1e-6
    )
    for state, value in case["V"].items():
        assert abs(answer["V"][state] - value) <= answer["error_bound"] + np.spacing(abs(value))
    assert case.get("policy", {}).items() <= answer["policy"].items()


@pytest.mark.parametrize("method", OPTIMISERS)
@pytest.mark.parametrize(
    "name",
    [
        "consensus2_k16_steps_max",
        "consensus4_k4_disagree_pmax",
        "csma3_2_time_min",
        "wlan3_time_max",
        "haddad_monmege_n20",
        "haddad_monmege_n100",
    ],
)
def test_reference_model(api, reference, name, method):
    file = reference / f"{name}.npz"
    answer = api.post(
        f"/solve/{method}?include=V".replace("/auto", ""),
        content=file.read_bytes(),
        headers={"Content-Type": NPZ, "Accept": NPZ},
    )
    assert answer.status_code == 200, answer.text
    with np.load(io.BytesIO(answer.content)) as result, np.load(file) as model:
        error = np.abs(result["V"] - model["optimal_values"][result["states"]]).max()
        assert error <= result["error_bound"] <= 1e-6
