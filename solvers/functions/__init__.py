"""The classes of functions that stand in for a table of values."""
