"""Language models: continuing and scoring text."""
