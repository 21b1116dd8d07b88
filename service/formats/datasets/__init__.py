"""Each form of a log becomes the same dataset."""
