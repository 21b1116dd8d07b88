"""JSON of any size, read in pieces so that no decoder holds the GIL for long."""
