"""Durable jobs. DBOS hands out their parts, and child processes do the work."""
