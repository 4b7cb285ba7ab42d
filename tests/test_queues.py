import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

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
