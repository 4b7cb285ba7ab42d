"""PyTorch networks, data readers and recipes that make Trine bundles."""
