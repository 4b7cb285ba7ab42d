"""Training graph networks."""
