"""The message-passing core: the few operations that every layer is written in."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Literal

from torch import Tensor

Aggregation = Literal["sum", "mean", "max"]


class Passing(ABC):
    """Messages to a group i from its members j: N(i) ∪ {i} to a node, or nodes to their graph.

    A tensor of messages has a row for each pair (i, j), an entry.
    """

    sizes: Tensor  # [groups, 1]: the number of entries
    degrees: Tensor  # [groups, 1]: Σ_j w_ij, where w is 1 unless edges have weights or a direction

    @abstractmethod
    def source(self, h: Tensor) -> Tensor:
        """h_j for each entry."""

    @abstractmethod
    def target(self, h: Tensor) -> Tensor:
        """h_i for each entry."""

    @abstractmethod
    def spread(self, h: Tensor) -> Tensor:
        """Σ_j w_ij·h_j."""

    @abstractmethod
    def sum(self, messages: Tensor) -> Tensor: ...

    @abstractmethod
    def max(self, messages: Tensor) -> Tensor: ...

    @abstractmethod
    def softmax(self, scores: Tensor) -> Tensor:
        """Within each group, so that `sum` of messages weighted by it is their weighted mean."""

    def reduce(self, messages: Tensor, how: Aggregation) -> Tensor:
        """⊕_j m_ij."""
        if how == "max":
            return self.max(messages)
        return self.sum(messages) / self.sizes if how == "mean" else self.sum(messages)

    def aggregate(self, h: Tensor, how: Aggregation) -> Tensor:
        """⊕_j h_j, with the weights where it is a sum or a mean."""
        if how == "max":
            return self.max(self.source(h))
        return self.spread(h) / self.degrees if how == "mean" else self.spread(h)

    def aggregate_with_own(self, h: Tensor, how: Aggregation, own: Tensor) -> Tensor:
        """own·h_i + ⊕_j h_j, for one number `own`."""
        return self.aggregate(h, how).addcmul(own, h)

    def smooth(self, h: Tensor) -> Tensor:
        """Â·h, with Â = D̃^−½·(A + I)·D̃^−½: the renormalisation trick."""
        scale = self.degrees.rsqrt()
        return scale * self.spread(scale * h)


@dataclass(frozen=True)
class Batch:
    """One graph, or many merged."""

    x: Tensor  # [nodes, width]
    neighbours: Passing
    members: Passing
    graph_of: Tensor  # [nodes]
    edge_x: Tensor | None = None  # [entries of `neighbours`, width]
    graph_x: Tensor | None = None  # [graphs, width]
    colours: Tensor | None = None  # [nodes, rounds]
