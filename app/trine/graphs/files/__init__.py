"""Reads graphs from files: for training, and for `trine predict` and `trine evaluate`."""
