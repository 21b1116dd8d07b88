"""Bytes to requests and tables, and results to bytes."""
