"""What every model family shares: bundles, sessions, queues and the registry."""
