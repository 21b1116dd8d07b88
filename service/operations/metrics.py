"""What this process counts for Prometheus."""

from prometheus_client import Counter, Histogram

_SECONDS = (0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10, 60, 300)

REQUESTS = Counter("mdp_requests", "Requests answered.", ["method", "route", "status"])
REQUEST_SECONDS = Histogram(
    "mdp_request_seconds", "Time from a request to its answer.", ["route"], buckets=_SECONDS
)
SOLVE_SECONDS = Histogram(
    "mdp_solve_seconds", "Time in the solver, for /solve.", ["algorithm"], buckets=_SECONDS
)
