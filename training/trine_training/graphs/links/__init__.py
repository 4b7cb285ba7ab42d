"""Training link predictors."""
