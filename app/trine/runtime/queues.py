"""A bounded, fair queue between requests and worker threads. It knows nothing of tensors."""

import asyncio
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from trine.errors import Overloaded
from trine.runtime.metrics import Meter
from trine.runtime.visit import current_visit

MOST_JOBS = 512  # that wait for one model


class Job[Item, Result]:
    """One request's items. Its future is done when each has a result, or one has failed."""

    def __init__(self, items: Sequence[Item], costs: Sequence[int]) -> None:
        self.future: Future[list[Result]] = Future()
        self.items, self.costs = items, costs
        # Costliest first: batch-mates are then alike, and the job ends on short items.
        self.untaken = sorted(range(len(items)), key=lambda index: (costs[index], -index))
        self.queued_at = time.monotonic()
        self._results: dict[int, Result] = {}

    def finish(self, index: int, result: Result) -> None:
        self._results[index] = result
        if len(self._results) == len(self.items):
            with suppress(InvalidStateError):  # the caller has left
                self.future.set_result([self._results[place] for place in range(len(self.items))])

    def fail(self, error: Exception) -> None:
        with suppress(InvalidStateError):
            self.future.set_exception(error)


@dataclass(frozen=True, slots=True)
class Ticket[Item, Result]:
    """One item in a worker's hands."""

    job: Job[Item, Result]
    index: int

    @property
    def item(self) -> Item:
        return self.job.items[self.index]

    @property
    def abandoned(self) -> bool:
        return self.job.future.done()

    def finish(self, result: Result) -> None:
        self.job.finish(self.index, result)


def isolate[Item, Result](
    tickets: list[Ticket[Item, Result]],
    error: Exception,
    run: Callable[[list[Ticket[Item, Result]]], None],
) -> None:
    """After a batch has failed, run one request at a time, so that only the culprit fails."""
    jobs = dict.fromkeys(ticket.job for ticket in tickets)
    for job in jobs:
        if len(jobs) == 1:
            job.fail(error)
        elif not job.future.done():
            run([ticket for ticket in tickets if ticket.job is job])


class WorkQueue[Item, Result]:
    """Hands out items from each waiting job in turn, so a large job cannot hold up a small one.

    `capacity` bounds the summed cost of what waits. An empty queue takes any job: the size of
    one request is limited where it is parsed. Nor is a request refused once part of it has run.
    """

    def __init__(self, cost: Callable[[Item], int], capacity: int, name: str) -> None:
        self._cost, self._capacity, self._name = cost, capacity, name
        self.meter = Meter(name)
        self._jobs: deque[Job[Item, Result]] = deque()
        self._waiting_cost = 0
        self._idle_workers = 0
        self._changed = threading.Condition()
        self._workers: list[threading.Thread] = []
        self.closed = False

    def start(self, work: Callable[[], None], workers: int) -> None:
        """Run `work`, which must return once the queue is closed, on each of `workers` threads."""
        for index in range(workers):
            name = f"{self._name}-{index}"
            self._workers.append(threading.Thread(target=work, name=name, daemon=True))
            self._workers[-1].start()

    @property
    def working(self) -> bool:
        return not self.closed and all(worker.is_alive() for worker in self._workers)

    @property
    def waiting(self) -> int:
        return len(self._jobs)

    @property
    def alone(self) -> bool:
        """Whether the calling worker has the cores to itself."""
        return not self._jobs and self._idle_workers == len(self._workers) - 1

    def submit(self, items: Sequence[Item], *, wake: bool = True) -> Future[list[Result]]:
        """Queue a job. Cancelling the future drops whatever is left of it."""
        job: Job[Item, Result] = Job(items, [self._cost(item) for item in items])
        if not items:
            job.future.set_result([])
            return job.future
        cost, visit = sum(job.costs), current_visit.get()
        with self._changed:
            if self.closed:
                raise Overloaded("the model is shutting down; try again shortly")
            if self._jobs and not (visit and self in visit.queues):
                self._check_room(cost)
            if visit:
                visit.queues.add(self)
            self._jobs.append(job)
            self._waiting_cost += cost
            job.future.add_done_callback(lambda _: self._withdraw(job))
            if wake:
                self._changed.notify(len(items))
        return job.future

    def _check_room(self, cost: int) -> None:
        if len(self._jobs) >= MOST_JOBS or self._waiting_cost + cost > self._capacity:
            raise Overloaded(
                f"the queue of {self._name} is at its limit of {MOST_JOBS} requests or "
                f"{self._capacity:,} units of work; try again shortly"
            )

    async def run(self, items: Sequence[Item]) -> list[Result]:
        """Workers wake after this turn of the event loop, and so find all that it brought."""
        future = self.submit(items, wake=False)
        asyncio.get_running_loop().call_soon(self._wake, len(items))
        return await asyncio.wrap_future(future)

    def _wake(self, count: int) -> None:
        with self._changed:
            if self._jobs:
                self._changed.notify(count)

    def take(
        self, accepts: Callable[[Item], bool], *, wait: bool = True, timeout: float | None = None
    ) -> list[Ticket[Item, Result]]:
        """Take items until `accepts` refuses one, which then stays first in line.

        With `wait`, block until there is work, the queue closes or `timeout` seconds pass. Idle
        workers are left their share, so that one request can use every core.
        """
        tickets: list[Ticket[Item, Result]] = []
        with self._changed:
            if wait:
                self._idle_workers += 1
                self._changed.wait_for(lambda: self._jobs or self.closed, timeout)
                self._idle_workers -= 1
            elif self._idle_workers:
                return tickets
            share = math.ceil(self._waiting_cost / (1 + self._idle_workers))
            while self._jobs and (share > 0 or not tickets):
                job = self._jobs[0]
                if not accepts(job.items[job.untaken[-1]]):
                    break
                if len(job.untaken) == len(job.items):
                    self.meter.waited(time.monotonic() - job.queued_at)
                tickets.append(Ticket(job, job.untaken.pop()))
                share -= job.costs[tickets[-1].index]
                self._waiting_cost -= job.costs[tickets[-1].index]
                if job.untaken:
                    self._jobs.rotate(-1)
                else:
                    self._jobs.popleft()
            if self._jobs:
                self._changed.notify()
        return tickets

    def close(self) -> None:
        """Fail what waits, and let the workers finish what they hold."""
        with self._changed:
            self.closed = True
            for job in list(self._jobs):
                job.fail(Overloaded("the model is shutting down; try again shortly"))
            self._changed.notify_all()
        for worker in self._workers:
            worker.join()

    def _withdraw(self, job: Job[Item, Result]) -> None:
        with self._changed:
            if job.untaken:
                self._jobs.remove(job)
                self._waiting_cost -= sum(job.costs[index] for index in job.untaken)
                job.untaken.clear()


AnyQueue = WorkQueue[Any, Any]
