"""Keeps the workers that take short steps from outnumbering the cores.

A surplus thread gets paused while it holds Python's interpreter lock, which stalls the event loop.
"""

import threading
from collections import deque
from functools import cache


class Cores:
    """A semaphore that serves in order, so that a busy model cannot keep its turn."""

    def __init__(self, count: int) -> None:
        self._free, self._guard = count, threading.Lock()
        self._waiting = deque[threading.Lock]()

    def __enter__(self) -> None:
        with self._guard:
            if self._free:
                self._free -= 1
                return
            (turn := threading.Lock()).acquire()
            self._waiting.append(turn)
        turn.acquire()

    def __exit__(self, *_: object) -> None:
        with self._guard:
            if self._waiting:
                self._waiting.popleft().release()
            else:
                self._free += 1


shared_cores = cache(Cores)
