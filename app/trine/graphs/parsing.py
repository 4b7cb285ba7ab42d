"""Turns either JSON form into a checked graph."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from trine.errors import InvalidInput, TooLarge
from trine.graphs.arrays import matrix
from trine.graphs.features import VECTOR_NAMES, Features
from trine.graphs.schemas import GraphBody
from trine.graphs.structure import Graph
from trine.runtime.onnx_graph import Array

MOST_VALUES = 200_000_000  # nodes × features in a request; a short body can imply many

Ids = Sequence[int | str]


def fits(body: GraphBody, features: Features) -> bool:
    """A quick look at whether a graph is meant for a model with these features."""
    if body.x is not None:
        return bool(body.x.shape[1] == len(features.columns))
    nodes = body.nodes or []
    if vector := _vector_name(nodes):
        return len(nodes[0][vector]) == len(features.columns)
    return any(features.knows(name) for node in nodes[:100] for name in node)


def check_size(bodies: Sequence[GraphBody], features: Features) -> None:
    if (values := sum(body.node_count for body in bodies) * features.width) > MOST_VALUES:
        raise TooLarge(f"{values:,} feature values are over the limit of {MOST_VALUES:,}")


def parse(body: GraphBody, features: Features, place: str) -> tuple[Graph, Ids]:
    """The graph, ready for the network, and its nodes' ids. `place` starts each error."""
    try:
        if body.x is not None and body.edge_index is not None:
            edges = _checked(body.edge_index, len(body.x))
            return Graph(features.scaled(body.x), edges), range(len(body.x))
        nodes = body.nodes or []
        ids = _ids(nodes)
        name, links = ("edges", body.edges) if body.links is None else ("links", body.links)
        edges = _endpoints(links or [], name, ids)
        return Graph(features.scaled(_raw_values(nodes, features)), edges), ids
    except InvalidInput as error:
        raise InvalidInput(f"{place}.{error}") from None


def _checked(edges: Array, count: int) -> Array:
    if not edges.size:
        return np.empty((2, 0), np.int64)
    if len(edges) != 2:
        raise InvalidInput(f"edge_index: has {len(edges)} rows; give [[sources], [targets]]")
    if edges.min() < 0 or edges.max() >= count:
        edge, end = np.argwhere((edges.T < 0) | (count <= edges.T))[0]
        raise InvalidInput(
            f"edge_index: edge {edge} names node {edges[end, edge]}; use 0 to {count - 1}"
        )
    return edges


def _ids(nodes: list[dict[str, Any]]) -> Ids:
    if not any("id" in node for node in nodes):
        return range(len(nodes))  # d3 then counts positions
    seen: set[str] = set()
    for index, node in enumerate(nodes):
        if type(node.get("id")) not in (int, str):
            raise InvalidInput(f"nodes[{index}].id: should be a string or an integer")
        if str(node["id"]) in seen:
            raise InvalidInput(f"nodes[{index}].id: {node['id']!r:.60} is repeated")
        seen.add(str(node["id"]))
    return [node["id"] for node in nodes]


def positions(ids: Ids) -> dict[str, int]:
    """By text, so that 7 and "7" are the same node, as they are in a CSV file."""
    return {str(node): index for index, node in enumerate(ids)}


def _endpoints(links: list[dict[str, Any]], name: str, ids: Ids) -> Array:
    known, found = positions(ids), []
    for index, link in enumerate(links):
        for end in ("source", "target"):
            node = link.get(end)
            if type(node) not in (int, str) or (position := known.get(str(node))) is None:
                raise InvalidInput(f"{name}[{index}].{end}: no node has the id {node!r:.60}")
            found.append(position)
    return np.array(found, np.int64).reshape(-1, 2).T


def _vector_name(nodes: list[dict[str, Any]]) -> str | None:
    return next((name for name in VECTOR_NAMES if isinstance(nodes[0].get(name), list)), None)


def _raw_values(nodes: list[dict[str, Any]], features: Features) -> Array:
    if (vector := _vector_name(nodes)) is None:
        return features.from_attributes(nodes)
    try:
        return matrix([node.get(vector, []) for node in nodes], "d")
    except ValueError as error:
        raise InvalidInput(f"nodes[].{vector}: {error}") from None
