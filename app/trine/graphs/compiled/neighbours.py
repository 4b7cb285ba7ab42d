"""The pattern of A + Aᵀ + I by counting, which takes half the time of sorting."""

import numpy as np

from trine.runtime.arrays import Array
from trine.runtime.kernels.compiler import Share
from trine.runtime.kernels.language import I32, I64, Int, Ints, Longs, Value, Variable, loop
from trine.runtime.kernels.program import run


def _append(lists: Ints | Longs, ends: Longs, owner: Value, member: Value) -> None:
    lists[ends[owner]] = member
    ends[owner] += 1


def _scatter(_: Share, count: Int, edges: Longs, ends: Longs, lists: Ints) -> None:
    for at in loop(0, count):
        source, target = edges[at], edges[count + at]
        _append(lists, ends, source, target.to(I32, "trunc"))
        _append(lists, ends, target, source.to(I32, "trunc"))


def _drop_repeats(_: Share, count: Int, starts: Longs, lists: Ints, seen_by: Longs) -> None:
    """In place. Each list starts with a spare place, which its owner takes."""
    end = Variable(starts[0])
    for owner in loop(0, count):
        first, starts[owner] = starts[owner], end.value
        lists[first] = owner.to(I32, "trunc")
        for at in loop(first, starts[owner + 1]):
            member = lists[at].to(I64, "zext")
            lists[end.value] = lists[at]
            end.value += seen_by[member].differs(owner).to(I64, "zext")
            seen_by[member] = owner
    starts[count] = end.value


def _transpose(_: Share, count: Int, starts: Longs, lists: Ints, ends: Longs, y: Longs) -> None:
    """A symmetric pattern stays the same, but each list comes out in order."""
    for owner in loop(0, count):
        for at in loop(starts[owner], starts[owner + 1]):
            _append(y, ends, lists[at].to(I64, "zext"), owner)


def undirected(count: int, edges: Array) -> tuple[Array, Array]:
    """`Groups.starts` and `members`."""
    edges = np.ascontiguousarray(edges, np.int64)
    degrees = np.bincount(edges.ravel(), minlength=count)  # which refuses a negative end
    if len(degrees) > count:
        raise IndexError(f"an edge ends at node {len(degrees) - 1:,} of {count:,}")
    starts = np.append(0, np.cumsum(degrees + 1))
    lists = np.empty(starts[-1], np.int32)
    run(_scatter, edges.shape[1], edges, starts[:-1] + 1, lists)
    run(_drop_repeats, count, starts, lists, np.full(count, -1))
    members = np.empty(starts[-1], np.int64)
    run(_transpose, count, starts, lists, starts.copy(), members)
    return starts, members
