import pytest


@pytest.fixture
def solve(api):
    """POST to /solve/{method} and return the JSON answer, which must have the given status."""

    def post(method, mdp, status=200, **options):
        answer = api.post(f"/solve/{method}".removesuffix("/auto"), json={"mdp": mdp, **options})
        assert answer.status_code == status, answer.text
        return answer.json()

    return post
