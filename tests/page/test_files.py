import re

import pytest


@pytest.mark.parametrize("path", ["/", "/docs"])
def test_a_page_and_all_that_it_loads_come_from_the_service(api, path):
    answer = api.get(path)
    assert "default-src 'none'; script-src 'self';" in answer.headers["Content-Security-Policy"]
    links = re.findall(r'(?:src|href)="([^"#]+)"', answer.text)
    assert len(links) >= 4
    assert not [link for link in links if "//" in link]
    assert {api.get(f"/{link}").status_code for link in links} == {200}


def test_a_missing_file_is_a_problem_document(api):
    assert api.get("/static/nothing.js").json()["type"] == "not-found"
