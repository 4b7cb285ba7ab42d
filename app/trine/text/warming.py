"""Starts an engine that is ready for requests."""

from collections.abc import Iterable, Sequence

from trine.text.engine import Engine
from trine.text.search import Sentence
from trine.text.sessions import TransformerSessions


def warm_engine(
    sessions: TransformerSessions, workers: int, name: str, jobs: Iterable[Sequence[Sentence]]
) -> Engine:
    """It has run each of `jobs`. If one fails, nobody else could end its threads."""
    engine = Engine(sessions, workers, name)
    try:
        for job in jobs:
            engine.submit(job).result()
    except BaseException:
        engine.close()
        raise
    return engine
