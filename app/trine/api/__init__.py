"""The HTTP layer: thin routes, one module for each family."""
