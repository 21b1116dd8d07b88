"""From labelled columns to the validated model."""
