"""Vectors of nodes and graphs, from any graph model."""
