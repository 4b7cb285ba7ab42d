import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from trine.api import pacing
from trine.errors import Overloaded
from trine.runtime.batching import Batcher
from trine.runtime.cores import Cores
from trine.runtime.queues import WorkQueue


class Gate:
    """Doubles numbers, refuses 13, and holds its first batch until it is opened."""

    def __init__(self, budget=100, capacity=100):
        self.batches, self.entered, self.opened = [], threading.Event(), threading.Event()
        self.queue = Batcher(
            self.run, cost=lambda _: 1, budget=budget, capacity=capacity, workers=1, name="test"
        )
        self.queue.submit([0])
        self.entered.wait()

    def run(self, items):
        self.entered.set()
        self.opened.wait()
        self.batches.append(items)
        if 13 in items:
            raise ValueError("unlucky")
        return [2 * item for item in items]


def test_waiting_requests_share_a_batch():
    gate = Gate()
    requests = [gate.queue.submit([1, 2]), gate.queue.submit([3])]
    gate.opened.set()
    assert [request.result() for request in requests] == [[2, 4], [6]]
    assert gate.batches == [[0], [1, 3, 2]]


def test_a_small_request_does_not_wait_for_a_large_one():
    gate = Gate(budget=4)
    large, small = gate.queue.submit(range(20, 60)), gate.queue.submit([1])
    gate.opened.set()
    assert small.result() == [2] and len(large.result()) == 40
    assert 1 in gate.batches[1]


def test_a_full_queue_refuses_until_a_request_is_withdrawn():
    gate = Gate(capacity=3)
    abandoned = gate.queue.submit([1, 2, 3])
    with pytest.raises(Overloaded):
        gate.queue.submit([4])
    abandoned.cancel()
    request = gate.queue.submit([4])
    gate.opened.set()
    assert request.result() == [8]
    assert gate.batches == [[0], [4]]


def test_a_failing_request_spares_its_batch_mates():
    gate = Gate()
    before, failing, after = (gate.queue.submit([item]) for item in (1, 13, 2))
    gate.opened.set()
    assert (before.result(), after.result()) == ([2], [4])
    with pytest.raises(ValueError, match="unlucky"):
        failing.result()


def test_closing_fails_what_waits():
    queue = WorkQueue(lambda _: 1, 10, "queue")
    waiting = queue.submit([1])
    queue.close()
    with pytest.raises(Overloaded):
        waiting.result()
    with pytest.raises(Overloaded):
        queue.submit([1])


@given(st.lists(st.lists(st.integers(1, 30), max_size=12), max_size=8), st.integers(1, 50))
def test_each_request_gets_its_results_in_order_and_batches_keep_the_budget(requests, budget):
    batches = []

    def run(items):
        batches.append(items)
        return [-item for item in items]

    queue = Batcher(run, cost=int, budget=budget, capacity=10**6, workers=3, name="test")
    futures = [queue.submit(request) for request in requests]
    assert [each.result() for each in futures] == [[-n for n in request] for request in requests]
    assert all(len(batch) == 1 or sum(batch) <= budget for batch in batches)
    queue.close()


def test_cores_are_shared_in_turns_and_never_overbooked():
    cores, inside, seen = Cores(2), set(), []

    def work(name):
        for _ in range(20):
            with cores:
                inside.add(name)
                time.sleep(0.001)
                seen.append(len(inside))
                inside.remove(name)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(work, range(6)))
    assert len(seen) == 120 and max(seen) == 2


@pytest.mark.anyio
async def test_the_loop_runs_small_batches_and_leaves_large_or_failed_ones_to_workers():
    runs = []

    def run(items):
        runs.append((items, threading.current_thread().name.startswith("test")))
        return [12 // item for item in items]

    queue = Batcher(run, cost=lambda _: 1, budget=9, capacity=9, workers=1, name="test", inline=3)
    assert await asyncio.gather(queue.run([1, 2]), queue.run([3])) == [[12, 6], [4]]
    assert await queue.run([1] * 4) == [12] * 4
    assert runs == [([1, 2, 3], False), ([1] * 4, True)]
    failed, sound = await asyncio.gather(queue.run([0]), queue.run([6]), return_exceptions=True)
    assert isinstance(failed, ZeroDivisionError) and sound == [2]
    left, stayed = (asyncio.create_task(queue.run([item])) for item in (3, 4))
    await asyncio.sleep(0)
    left.cancel()
    assert await stayed == [3] and runs[-1] == ([4], False)
    queue.close()


@pytest.mark.anyio
async def test_gathered_requests_are_one_job_until_that_fails_or_is_refused():
    queue = Batcher(
        lambda items: [12 // item for item in items],
        **{"cost": lambda _: 1, "budget": 9, "capacity": 9, "workers": 1, "gather": 3},
        name="test",
    )
    with mock.patch.object(queue, "submit", wraps=queue.submit) as submit:
        assert await asyncio.gather(queue.run([1, 2]), queue.run([3])) == [[12, 6], [4]]
    submit.assert_called_once_with([1, 2, 3])
    failed, sound = await asyncio.gather(queue.run([0]), queue.run([6]), return_exceptions=True)
    assert isinstance(failed, ZeroDivisionError) and sound == [2]
    queue.close()
    with pytest.raises(Overloaded):
        await queue.run([1])


@pytest.mark.anyio
async def test_a_burst_is_spread_over_turns_of_the_loop(monkeypatch):
    clock, pacer, order = [0.0], pacing.Pacer(), []
    monkeypatch.setattr(pacing, "time", SimpleNamespace(monotonic=lambda: clock[0]))

    async def request(name):
        await pacer.turn()
        clock[0] += 0.6 * pacing.TURN_SECONDS
        order.append(name)

    async def probe():
        order.append("probe")

    await asyncio.gather(*map(request, range(5)), probe())
    assert order == [0, 1, "probe", 2, 3, 4]
