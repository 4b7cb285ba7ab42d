"""Graph models: the JSON forms, features, neighbour tables and classifiers."""
