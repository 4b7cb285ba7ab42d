"""Image models: seeded samplers and PNG output."""
