"""Approximate dynamic programming: on a known model, and from logged or drawn samples."""
