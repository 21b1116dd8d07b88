"""What surrounds every request: who may call, logs and metrics."""
