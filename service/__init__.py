"""The web service: bytes in, a solver, bytes out."""
