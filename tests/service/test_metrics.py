from prometheus_client.parser import text_string_to_metric_families


def reading(api, name, **labels):
    families = text_string_to_metric_families(api.get("/metrics").text)
    return sum(
        sample.value
        for family in families
        for sample in family.samples
        if sample.name == name and labels.items() <= sample.labels.items()
    )


def test_requests_and_solves_are_counted_by_route_and_algorithm(api):
    def counts():
        return (
            reading(api, "mdp_requests_total", route="/solve/policy-iteration", status="200"),
            reading(api, "mdp_solve_seconds_count", algorithm="policy-iteration"),
        )

    requests, solves = counts()
    api.post("/solve/policy-iteration", json={"mdp": {"example": "chain-walk"}})
    assert counts() == (requests + 1, solves + 1)


def test_addresses_do_not_become_labels(api):
    api.get("/models/one-of-endless-names")
    api.get("/one-of-endless-names")
    assert "endless" not in api.get("/metrics").text
