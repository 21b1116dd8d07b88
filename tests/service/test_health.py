def test_the_process_lives(api):
    assert api.get("/healthz").json() == {"status": "ok"}


def test_an_unknown_route_is_a_problem_document(api):
    answer = api.get("/nowhere")
    assert answer.headers["content-type"] == "application/problem+json"
    assert (answer.status_code, answer.json()["type"]) == (404, "not-found")
