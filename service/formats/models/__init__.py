"""Each form of a model becomes the same table."""
