"""Joins the items of waiting requests into one run of a network."""

import asyncio
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import islice

from trine.errors import Overloaded
from trine.runtime.queues import Ticket, WorkQueue, isolate

type _Requests[Item, Result] = list[tuple[Sequence[Item], asyncio.Future[list[Result] | None]]]


def _share_out[Item, Result](
    requests: _Requests[Item, Result], results: Sequence[Result] | None
) -> None:
    """Without results, each request queues by itself, so that only a culprit fails."""
    following = iter(results or ())
    for items, answer in requests:
        own = list(islice(following, len(items)))
        if not answer.done():
            answer.set_result(None if results is None else own)


@dataclass(slots=True)
class _Gathered[Item, Result]:
    """The small requests that an event loop has gathered."""

    requests: _Requests[Item, Result] = field(default_factory=list)
    cost: int = 0
    began: float = field(default_factory=time.monotonic)


class Batcher[Item, Result](WorkQueue[Item, Result]):
    """Runs whatever waits as one batch, of a summed cost up to `budget`.

    It never waits to fill a batch: batches grow by themselves while the workers are busy. Up to
    a cost of `gather`, requests that arrive together are queued as one job, which saves waking
    threads for each. Up to `inline`, the event loop runs them itself, since threads take longer.
    """

    def __init__(
        self,
        run: Callable[[list[Item]], Sequence[Result]],
        *,
        cost: Callable[[Item], int],
        budget: int,
        capacity: int,
        workers: int,
        name: str,
        inline: int = 0,
        gather: int = 0,
    ) -> None:
        super().__init__(cost, capacity, name)
        self._run, self._budget, self._inline = run, budget, inline
        self._gather = max(gather, inline)
        self._gathered: dict[asyncio.AbstractEventLoop, _Gathered[Item, Result]] = {}
        self.start(self._work, workers)

    async def run(self, items: Sequence[Item]) -> list[Result]:
        if 0 < len(items) <= self._gather:
            loop = asyncio.get_running_loop()
            if (batch := self._gathered.get(loop)) is None:
                batch = self._gathered[loop] = _Gathered()
                loop.call_soon(self._run_gathered, loop)
            if (cost := batch.cost + sum(map(self._cost, items))) <= self._gather:
                batch.cost, answer = cost, loop.create_future()
                batch.requests.append((items, answer))
                if (results := await answer) is not None:
                    return list(results)
        return await super().run(items)

    def _run_gathered(self, loop: asyncio.AbstractEventLoop, seen: int = 0) -> None:
        """While each turn of the loop brings more than it had `seen`, wait for the next."""
        if (cost := self._gathered[loop].cost) > seen:
            loop.call_soon(self._run_gathered, loop, cost)
            return
        batch = self._gathered.pop(loop)
        if not (requests := [(items, x) for items, x in batch.requests if not x.done()]):
            return
        joined = [item for items, _ in requests for item in items]
        if cost > self._inline:
            self._hand_over(loop, joined, requests)
            return
        self.meter.waited(time.monotonic() - batch.began)
        try:
            results = self._run(joined)
        except Exception:
            _share_out(requests, None)
        else:
            self.meter.batch(len(joined))
            _share_out(requests, results)

    def _hand_over(
        self, loop: asyncio.AbstractEventLoop, joined: list[Item], requests: _Requests[Item, Result]
    ) -> None:
        def done(job: asyncio.Future[list[Result]]) -> None:
            _share_out(requests, None if job.exception() else job.result())

        try:
            asyncio.wrap_future(self.submit(joined), loop=loop).add_done_callback(done)
        except Overloaded:
            _share_out(requests, None)

    def _work(self) -> None:
        while not self.closed:
            self._answer(self._next_batch())

    def _next_batch(self) -> list[Ticket[Item, Result]]:
        spent = 0

        def accepts(item: Item) -> bool:
            nonlocal spent
            first, spent = not spent, spent + self._cost(item)
            return first or spent <= self._budget

        return self.take(accepts)

    def _answer(self, tickets: list[Ticket[Item, Result]]) -> None:
        if not tickets:
            return
        try:
            results = self._run([ticket.item for ticket in tickets])
            for ticket, result in zip(tickets, results, strict=True):
                ticket.finish(result)
        except Exception as error:
            isolate(tickets, error, self._answer)
        else:
            self.meter.batch(len(tickets))
