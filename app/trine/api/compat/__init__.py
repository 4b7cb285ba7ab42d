"""Other servers' protocols, as thin adapters over the same models, keys and limits."""
