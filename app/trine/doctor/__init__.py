"""`trine doctor`: what this machine has, and whether each model is right on it."""
