"""The shape of every request and answer, and the one home of each default."""
