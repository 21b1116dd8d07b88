"""Requests generated from the OpenAPI document get no 5xx, and no answer off its schema."""

import os

import httpx
import hypothesis
import pytest
import schemathesis
from hypothesis import strategies as st
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi import checks

from service.app import create_app
from service.settings import Settings
from tests.formats.forms import MACHINE, as_rows, solved
from tests.servers import running_server

pytestmark = pytest.mark.slow

SEARCH = hypothesis.settings(
    # For each route. Raise it for a longer search.
    max_examples=int(os.environ.get("OPENAPI_EXAMPLES", 20)),
    derandomize=True,
    phases=[hypothesis.Phase.generate],
    deadline=None,
    suppress_health_check=list(hypothesis.HealthCheck),
)
CHECKS = [
    not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_schema_conformance,
]
PATHS = create_app(Settings()).openapi()["paths"]
MODELS = [
    {"gamma": 0.9, "start": "new", "transitions": as_rows(MACHINE)},
    {"example": "small-gridworld"},
    {"example": "chain-walk"},
]
LOG = [{"state": s, "action": a, "reward": r, "next_state": t} for s, a, t, _, r in MACHINE]


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    limits = {"max_time_limit": 1, "max_example_transitions": 100_000}
    with (
        running_server(tmp_path_factory.mktemp("openapi"), job_processes=1, **limits) as server,
        httpx.Client(base_url=server.url, timeout=300) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def document(service):
    return schemathesis.openapi.from_url(str(service.base_url.join("/openapi.json")))


def existing(service, collection):
    """The id of a model, a dataset or a finished job. The same one, until it is deleted."""
    bodies = {
        "models": MODELS[0],
        "datasets": {"transitions": LOG},
        "jobs": {"algorithm": "auto", "mdp": MODELS[0]},
    }
    made = service.post(f"/{collection}", json=bodies[collection], headers={"Idempotency-Key": "a"})
    return solved(service.get(made.headers["location"], params={"wait": 200}))["id"]


def ground(case, service, model):
    """Give a request things that exist, or hardly any would get past its first check."""
    if "{id}" in case.path:
        case.path_parameters["id"] = existing(service, case.path.split("/")[1])
    if case.path == "/comparison":
        case.query["job"] = [existing(service, "jobs")] * 2
    if isinstance(case.body, dict) and case.body.keys() & {"mdp", "dataset"}:
        case.query = {}
        if case.body.get("dataset"):
            case.body["dataset"] = {"id": existing(service, "datasets"), "gamma": 0.9}
            case.body.pop("mdp", None)
        else:
            case.body["mdp"] = model


@pytest.mark.parametrize(("path", "method"), [(p, m) for p in PATHS for m in PATHS[p]])
def test_a_generated_request_gets_a_described_answer(service, document, path, method):
    cases = [document[path][method].as_strategy(generation_mode=mode) for mode in GenerationMode]

    @hypothesis.given(st.one_of(cases), st.sampled_from([*MODELS, None]))
    @hypothesis.settings(SEARCH)
    def ask(case, model):
        if model:
            ground(case, service, model)
        answer = case.call_and_validate(checks=CHECKS, timeout=300)
        if answer.status_code == 202:
            location = answer.headers["location"][0]
            job = solved(service.get(location, params={"wait": 0.5}))
            service.delete(location)
            assert (job["error"] or {}).get("status", 0) < 500, job

    ask()
