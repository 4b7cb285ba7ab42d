"""Continuous batching: a waiting sentence joins at the next step, and a finished one leaves."""

from dataclasses import dataclass
from itertools import count, islice

import numpy as np

from trine.runtime.cores import shared_cores
from trine.runtime.queues import Ticket, WorkQueue, isolate
from trine.runtime.sessions import turn_on
from trine.text.cache import Move, power_of_two
from trine.text.decoder import Budget, Network, Source
from trine.text.search import Hypothesis, Search, Sentence, start_search

QUEUE_TOKENS = 2_000_000
# A worker that has had so many rows, and then no work for so long, gives its caches' memory back.
MANY_ROWS, IDLE_SECONDS = 16, 2.0


@dataclass(slots=True)
class Running:
    ticket: Ticket[Sentence, Hypothesis]
    search: Search
    source_length: int
    rows: list[int]  # each beam's row in the caches


class Engine(WorkQueue[Sentence, Hypothesis]):
    def __init__(
        self, network: Network, workers: int, name: str, budget: Budget | None = None
    ) -> None:
        super().__init__(lambda sentence: sentence.length * sentence.beams, QUEUE_TOKENS, name)
        self._network, self._device = network, network.runtime.device
        self._cores = shared_cores(network.runtime.threads)
        self._budget = budget or network.budget
        self.start(self._work, workers)

    def _work(self) -> None:
        batch = Batch(self._network, self._budget)
        while batch.running or not self.closed:
            tickets = self._admissible(batch)
            if batch.grown and not tickets and not batch.running:
                batch = Batch(self._network, self._budget)
            self._advance(batch, tickets)
        with turn_on(self._device):
            del batch

    def _advance(self, batch: Batch, newcomers: list[Ticket[Sentence, Hypothesis]]) -> None:
        tickets = [running.ticket for running in batch.running] + newcomers

        def decode_anew(own: list[Ticket[Sentence, Hypothesis]]) -> None:
            self._advance(batch, own)
            while batch.running:
                self._advance(batch, [])

        try:
            with self._cores, turn_on(self._device):
                batch.step(newcomers, alone=self.alone)
        except Exception as error:
            batch.running = []
            isolate(tickets, error, decode_anew)
        else:
            self.meter.batch(len(tickets), tokens=len(tickets))

    def _admissible(self, batch: Batch) -> list[Ticket[Sentence, Hypothesis]]:
        rows = sum(len(running.rows) for running in batch.running)
        longest = max((running.ticket.item.length for running in batch.running), default=0)

        def accepts(sentence: Sentence) -> bool:
            nonlocal rows, longest
            alone = not rows
            rows, longest = rows + sentence.beams, max(longest, sentence.length)
            return alone or self._budget.allows(rows, self._network.shape.cached(longest))

        return self.take(
            accepts, wait=not batch.running, timeout=IDLE_SECONDS if batch.grown else None
        )


class Batch:
    """The sentences that one worker is decoding. They fill the first rows of its caches."""

    def __init__(self, network: Network, budget: Budget) -> None:
        self._network = network
        self._cached = network.shape.cached
        self._decoder = network.new_decoder(budget.positions)
        self.running: list[Running] = []
        self.grown = False

    def step(self, newcomers: list[Ticket[Sentence, Hypothesis]], *, alone: bool) -> None:
        joining = self._seat(newcomers)
        rows = sum(len(running.rows) for running in self.running + joining)
        if not rows:
            return
        replays = self._network.runtime.replays
        self.grown |= rows >= MANY_ROWS and not replays  # CUDA graphs hold the addresses
        self._close_gaps(rows, joining)
        rows = power_of_two(rows) if replays else rows
        self._make_room(rows, joining)
        if joining and self._network.shape.encoder_layers:
            sources = [Source(each.ticket.item.tokens, each.rows) for each in joining]
            self._decoder.encode(sources, alone=alone)
        self.running += joining
        self._decode(rows, alone=alone)

    def _seat(self, tickets: list[Ticket[Sentence, Hypothesis]]) -> list[Running]:
        """Give newcomers the lowest free rows, which finished sentences have just left."""
        shape = self._network.shape
        used = {row for running in self.running for row in running.rows}
        free = (row for row in count() if row not in used)
        return [
            Running(
                ticket,
                start_search(ticket.item, shape.start_token, shape.end_token),
                len(ticket.item.tokens),
                list(islice(free, ticket.item.beams)),
            )
            for ticket in tickets
        ]

    def _close_gaps(self, rows: int, joining: list[Running]) -> None:
        """Move the last rows into gaps that no newcomer took, so that no step computes a gap."""
        used = {row for running in self.running + joining for row in running.rows}
        gaps = [row for row in range(rows) if row not in used]
        for running in self.running if gaps else []:
            for beam, row in enumerate(running.rows):
                if row >= rows:
                    gap = running.rows[beam] = gaps.pop()
                    self._decoder.own.move([Move(row, gap, self._cached(running.search.position))])
                    self._decoder.cross.move([Move(row, gap, running.source_length)])

    def _make_room(self, rows: int, joining: list[Running]) -> None:
        own = [self._cached(running.search.position) for running in self.running]
        cross = [running.source_length for running in self.running]
        longest = max(running.ticket.item.length for running in self.running + joining)
        wanted = [(self._decoder.own, own, self._cached(max(longest, 1 + max(own, default=0))))]
        if self._network.shape.encoder_layers:
            wanted.append((self._decoder.cross, cross, longest))
        for cache, lengths, needed in wanted:
            if not cache.fits(rows, needed):
                pairs = zip(self.running, lengths, strict=True)
                kept = [Move(row, row, length) for each, length in pairs for row in each.rows]
                cache.rearrange(rows, needed, kept)

    def _decode(self, rows: int, *, alone: bool) -> None:
        inputs = [(0, 0, 0)] * rows
        for running in self.running:
            for row, token in zip(running.rows, running.search.latest, strict=True):
                inputs[row] = token, running.search.position, running.source_length - 1
        tokens, positions, source_ends = np.array(inputs, np.int64).T.copy()
        scored = self._decoder.step(tokens, positions, source_ends, alone=alone)
        if self._network.shape.encoder_layers:
            top = 1 + max(running.search.top for running in self.running)  # one may be forbidden
            choices, log_probs = (each[:, :top].tolist() for each in scored)
        else:  # whole distributions stay arrays
            choices, log_probs = (list(each) for each in scored)

        staying, moves = [], []
        for running in self.running:
            search, own = running.search, running.rows
            if (forbidden := running.ticket.item.forbidden) is not None:
                for row in (row for row in own if forbidden in choices[row]):
                    del log_probs[row][choices[row].index(forbidden)]
                    choices[row].remove(forbidden)
            forks = search.advance([choices[row] for row in own], [log_probs[row] for row in own])
            if search.result is not None:
                running.ticket.finish(search.result)
            elif not running.ticket.abandoned:
                staying.append(running)
                moves += [Move(own[parent], own[child], search.position) for parent, child in forks]
        self._decoder.own.move(moves)
        self.running = staying
