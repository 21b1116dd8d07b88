"""Numerics only: models, exact solvers and learners. No HTTP, no pydantic, no files."""
