"""Trine over HTTP, beside each peer, in one run. See docs/benchmarks.md."""
