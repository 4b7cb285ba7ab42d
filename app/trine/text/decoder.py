"""What the engine needs of a text model, whether ONNX Runtime or compiled kernels run it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from trine.choices import Precision
from trine.runtime.arrays import Array
from trine.runtime.sessions import Runtime
from trine.text.cache import Move
from trine.text.spec import Architecture


@dataclass(frozen=True)
class Budget:
    """How much one worker decodes at a time. A row is one beam of one sentence."""

    rows: int
    positions: int  # rows × the longest sentence, which bounds the caches' memory

    def allows(self, rows: int, longest: int) -> bool:
        return rows <= self.rows and rows * longest <= self.positions


class Source(NamedTuple):
    tokens: list[int]
    rows: list[int]  # that translate it


class Cache(Protocol):
    def fits(self, rows: int, length: int) -> bool: ...

    def rearrange(self, rows: int, length: int, kept: Sequence[Move]) -> None:
        """Make room for `rows` of `length` positions. Only what is `kept` is sure to last."""

    def move(self, moves: Sequence[Move]) -> None: ...


class Decoder(Protocol):
    """One worker's caches. A worker that is `alone` spreads each call over the cores."""

    @property
    def own(self) -> Cache: ...

    @property
    def cross(self) -> Cache: ...

    def encode(self, sources: Sequence[Source], *, alone: bool) -> None:
        """Fill their rows of the cross-attention cache."""

    def step(
        self, tokens: Array, positions: Array, source_ends: Array, *, alone: bool
    ) -> tuple[Array, Array]:
        """Feed one token to each of the first rows.

        Returns next tokens and their log-probabilities. A translator's are [rows, CHOICES],
        likeliest first, and a language model's [rows, vocabulary].
        """


class Network(Protocol):
    """Shared by all workers."""

    shape: Architecture
    runtime: Runtime
    precision: Precision
    budget: Budget

    def new_decoder(self, positions: int) -> Decoder:
        """For rows × longest sentence ≤ `positions`."""
