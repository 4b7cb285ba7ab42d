"""Training image models."""
