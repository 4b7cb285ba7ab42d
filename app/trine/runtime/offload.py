"""Keeps long pre- and post-processing off the event loop."""

import asyncio
import sys
import threading
from collections.abc import Callable
from functools import cache


def switch_often() -> None:
    """Workers need the interpreter briefly between runs; by default each turn could wait 5 ms."""
    sys.setswitchinterval(0.0005)


async def offload[Value](work: Callable[[], Value], *, inline: bool) -> Value:
    """Run `work` on a thread, unless it is so short that the hand-over would cost more."""
    return work() if inline else await asyncio.to_thread(work)


def once[Value](work: Callable[[], Value]) -> Callable[[], Value]:
    """Put `work` off until it is needed. Callers that come meanwhile wait for the same result."""
    lock, cached = threading.Lock(), cache(work)

    def result() -> Value:
        with lock:
            return cached()

    return result
