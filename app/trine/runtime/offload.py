"""Keeps long pre- and post-processing off the event loop."""

import asyncio
from collections.abc import Callable


async def offload[Value](work: Callable[[], Value], *, inline: bool) -> Value:
    """Run `work` on a thread, unless it is so short that the hand-over would cost more."""
    return work() if inline else await asyncio.to_thread(work)
