"""The message-passing core as training runs it: sparse products."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, Self, cast

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from trine.graphs.inputs import Inputs
from trine.graphs.structure import Groups
from trine.runtime.arrays import Array
from trine_training.graphs.passing import Aggregation, Batch, Passing

Map = Callable[[Tensor], Tensor]


def is_sparse(x: Array) -> bool:
    """Many columns that are mostly zero, like a bag of words."""
    return bool(x.shape[1] >= 100 and np.count_nonzero(x) < x.size / 5)


class Pattern:
    """Where a sparse matrix has entries. Its products are embedding bags, PyTorch's fastest."""

    def __init__(self, groups: Groups, device: torch.device, *, symmetric: bool = False) -> None:
        self._groups, self._device, self._symmetric = groups, device, symmetric
        self.starts, self.members = self._tensor(groups.starts), self._tensor(groups.members)
        self._member_starts: dict[int, Tensor] = {}

    def _tensor(self, array: Array) -> Tensor:
        return torch.from_numpy(array).to(self._device)

    @cached_property
    def owners(self) -> Tensor:
        return self._tensor(self._groups.owners)

    @cached_property
    def _by_member(self) -> tuple[Tensor, Tensor, Tensor]:
        """The entries in the order of their members, with their owners and members."""
        members, count = self._groups.members, len(self._groups.members)
        order = np.sort(members * count + np.arange(count)) % count
        parts = order, self._groups.owners[order], members[order]
        return cast(tuple[Tensor, Tensor, Tensor], tuple(map(self._tensor, parts)))

    def times(self, h: Tensor, values: Tensor | None) -> Tensor:
        return _bags(self.members, h, self.starts, values)

    def transposed_times(self, h: Tensor, values: Tensor | None, rows: int) -> Tensor:
        if self._symmetric:
            return self.times(h, values)
        order, owners, members = self._by_member
        if rows not in self._member_starts:
            every = torch.arange(rows + 1, device=self._device)
            self._member_starts[rows] = torch.searchsorted(members, every)
        ordered = None if values is None else values.index_select(0, order)
        return _bags(owners, h, self._member_starts[rows], ordered)


def _bags(members: Tensor, h: Tensor, starts: Tensor, values: Tensor | None) -> Tensor:
    return F.embedding_bag(
        members,
        h.detach().contiguous(),
        starts,
        mode="sum",
        per_sample_weights=values,
        include_last_offset=True,
    )


class _Linear(torch.autograd.Function):
    """A fixed linear map, given with its transpose."""

    @staticmethod
    def forward(context: Any, h: Tensor, run: Map, back: Map) -> Tensor:
        context.back = back
        return run(h)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return context.back(gradient), None, None


def _mapped(h: Tensor, run: Map, back: Map) -> Tensor:
    result: Tensor = _Linear.apply(h, run, back)
    return result


def _product(pattern: Pattern, values: Tensor | None, h: Tensor) -> Tensor:
    rows = len(h)
    return _mapped(
        h,
        lambda h: pattern.times(h, values),
        lambda gradient: pattern.transposed_times(gradient, values, rows),
    )


class _WithOwn(torch.autograd.Function):
    """(A + own·I)·h. PyTorch's gradient would make four more tensors of h's size."""

    @staticmethod
    def forward(
        context: Any, h: Tensor, own: Tensor, pattern: Pattern, values: Tensor | None
    ) -> Tensor:
        context.save_for_backward(h, own)
        context.matrix = pattern, values
        return pattern.times(h, values).addcmul_(own, h)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None, None]:
        (h, own), (pattern, values) = context.saved_tensors, context.matrix
        of_h = pattern.transposed_times(gradient, values, len(h)).addcmul_(own, gradient)
        return of_h, (gradient.flatten() @ h.flatten()).view_as(own), None, None


class SparseRows:
    """Stands in for mostly-zero features, up to the first linear map. It supports dropout too."""

    def __init__(self, pattern: Pattern, values: Tensor) -> None:
        self._pattern, self._values = pattern, values

    @classmethod
    def of(cls, x: Array, device: torch.device) -> Self:
        rows, columns = np.nonzero(x)
        groups = Groups(np.searchsorted(rows, np.arange(len(x) + 1)), columns)
        return cls(Pattern(groups, device), torch.from_numpy(x[rows, columns]).to(device))

    @classmethod
    def __torch_function__(
        cls, function: Any, types: Any, arguments: Any = (), keywords: Any = None
    ) -> Any:
        x, *rest = arguments
        if function is F.dropout:
            return cls(x._pattern, dropped(x._values, keywords["p"], keywords["training"]))
        if function is F.linear:
            weight, bias = rest
            product = _product(x._pattern, x._values, weight.t())
            return product if bias is None else product + bias
        return NotImplemented


def dropped(h: Tensor, share: float, training: bool) -> Tensor:
    """Dropout. Random numbers are most of its cost, so each gives four lots of 16 bits."""
    if not training or not share:
        return h
    if isinstance(h, SparseRows):
        return F.dropout(h, share, training)
    words = torch.empty(-(-h.numel() // 4), dtype=torch.int64, device=h.device)
    lots = words.random_(-(2**63), None).view(torch.int16)[: h.numel()].view(h.shape)
    return h * lots.to(h.dtype).ge_((share - 0.5) * 2**16).div_(1 - share)


class SparsePassing(Passing):
    def __init__(
        self, groups: Groups, totals: Array, device: torch.device, *, symmetric: bool = False
    ) -> None:
        """Groups may be samples of what `totals` counts. Sums are then scaled up to match."""
        self._pattern = Pattern(groups, device, symmetric=symmetric)
        self._entries = torch.arange(len(groups.members), device=device)
        self.sizes, self.degrees = torch.from_numpy(totals).to(device).split(1, dim=1)
        self._weights = None
        if groups.weights is not None:
            self._weights = torch.from_numpy(groups.weights).to(device)
        self._boosts = None  # for each entry
        if (totals[:, 0] != groups.sizes).any():
            others = (totals[:, 0] - 1) / np.maximum(groups.sizes - 1, 1)
            boosts = np.where(groups.members == groups.owners, 1, others[groups.owners])
            self._boosts = torch.from_numpy(boosts).float().to(device)
            self._weights = self._boosts * (1 if self._weights is None else self._weights)

    def source(self, h: Tensor) -> Tensor:
        return h.index_select(0, self._pattern.members)

    def target(self, h: Tensor) -> Tensor:
        return _mapped(h, self._to_entries, self._total)

    def spread(self, h: Tensor) -> Tensor:
        return _product(self._pattern, self._weights, h)

    def sum(self, messages: Tensor) -> Tensor:
        boosted = messages if self._boosts is None else messages * self._boosts[:, None]
        return _mapped(boosted, self._total, self._to_entries)

    def max(self, messages: Tensor) -> Tensor:
        return self._highest(self._entries, messages)

    def aggregate(self, h: Tensor, how: Aggregation) -> Tensor:
        if how == "max":  # with no row for each entry
            return self._highest(self._pattern.members, h)
        return super().aggregate(h, how)

    def aggregate_with_own(self, h: Tensor, how: Aggregation, own: Tensor) -> Tensor:
        if how != "sum":
            return super().aggregate_with_own(h, how, own)
        result: Tensor = _WithOwn.apply(h, own, self._pattern, self._weights)
        return result

    def _highest(self, rows: Tensor, h: Tensor) -> Tensor:
        return F.embedding_bag(rows, h, self._pattern.starts, mode="max", include_last_offset=True)

    def softmax(self, scores: Tensor) -> Tensor:
        powers = (scores - self._to_entries(self.max(scores.detach()))).exp()
        return powers / self.target(self.sum(powers))

    def _to_entries(self, h: Tensor) -> Tensor:
        return h.index_select(0, self._pattern.owners)

    def _total(self, messages: Tensor) -> Tensor:
        return _bags(self._entries, messages, self._pattern.starts, None)


def batch_of(
    inputs: Inputs, device: torch.device, *, sparse_x: bool = False, x: Tensor | None = None
) -> Batch:
    """x: the features, if another batch has them already."""

    def tensor(array: Array | None) -> Tensor | None:
        return None if array is None else torch.from_numpy(array).to(device)

    neighbours, members = inputs.neighbours, inputs.members
    whole = np.array_equal(inputs.totals[:, 0], neighbours.sizes)
    if x is None:
        x = cast(Tensor, SparseRows.of(inputs.x, device) if sparse_x else tensor(inputs.x))
    return Batch(
        x=x,
        neighbours=SparsePassing(
            neighbours, inputs.totals, device, symmetric=whole and neighbours.weights is None
        ),
        members=SparsePassing(members, members.totals, device),
        graph_of=torch.from_numpy(members.owners).to(device),
        edge_x=tensor(neighbours.edge_x),
        graph_x=tensor(inputs.graph_x),
        colours=tensor(inputs.colours),
    )
