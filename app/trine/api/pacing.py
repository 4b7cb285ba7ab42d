"""Keeps the event loop's turns short, so that a probe never waits behind a burst of requests."""

import asyncio
import time

TURN_SECONDS = 0.008


class Pacer:
    def __init__(self) -> None:
        self._ends: dict[asyncio.AbstractEventLoop, float] = {}

    async def turn(self) -> None:
        """Wait for a turn of the loop that has time left. It reads its sockets between turns."""
        loop = asyncio.get_running_loop()
        while time.monotonic() > self._ends.get(loop, float("inf")):
            await asyncio.sleep(0)
        if loop not in self._ends:
            self._ends[loop] = time.monotonic() + TURN_SECONDS
            loop.call_soon(self._ends.pop, loop)
