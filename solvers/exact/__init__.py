"""Exact methods on a known model, each with a proven error bound."""
