"""Runs `trine` in this process."""

from typer.testing import CliRunner

from trine.cli import app


def trine(*words):
    """A string may hold several words. Returns what was printed."""
    split = [x for word in words for x in (word.split() if isinstance(word, str) else [str(word)])]
    result = CliRunner().invoke(app, split, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout
