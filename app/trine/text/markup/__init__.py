"""Reads plain text, HTML and Markdown into tokens: prose to translate, and everything else."""
