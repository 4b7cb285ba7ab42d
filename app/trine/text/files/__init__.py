"""Translates a file into the same kind of file, and adds to one that was translated before."""
