"""Turns each JSON form into a checked graph of raw values."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from trine.errors import InvalidInput, TooLarge, listing
from trine.graphs import molecules
from trine.graphs.arrays import matrix
from trine.graphs.features import Features
from trine.graphs.schemas import Addition, GraphBody
from trine.graphs.spec import GraphSpec
from trine.graphs.structure import Graph
from trine.runtime.arrays import Array

MOST_VALUES = 200_000_000  # nodes or edges × features in a request; a short body can imply many
MOST_EDGES = 25_000_000
VECTOR_NAMES = ("x", "features")

Ids = Sequence[int | str]
Record = Mapping[str, Any]


def fits(body: GraphBody, spec: GraphSpec) -> bool:
    """A quick look at whether a graph is meant for this model."""
    if body.is_molecule:
        return spec.molecules
    if body.x is not None:
        return bool(body.x.shape[1] == len(spec.features.columns))
    return nodes_fit(body.nodes or [], spec.features)


def nodes_fit(nodes: Sequence[Record], features: Features) -> bool:
    if vector := _vector_name(nodes, features):
        return len(nodes[0][vector]) == len(features.columns)
    named = (name for node in nodes[:100] for name in flattened(node))
    if not features.places:
        return set(named) <= {"id", *features.columns}
    return any(map(features.knows, named))


def check_size(bodies: Sequence[GraphBody | Addition], spec: GraphSpec) -> None:
    if (edges := sum(body.edge_count for body in bodies)) > MOST_EDGES:
        raise TooLarge(f"{edges:,} edges are over the limit of {MOST_EDGES:,}")
    per_node = max(spec.node_width, len(spec.features.columns))
    values = sum(body.node_count * per_node + body.edge_count * spec.edge_width for body in bodies)
    if values > MOST_VALUES:
        raise TooLarge(f"{values:,} feature values are over the limit of {MOST_VALUES:,}")


@contextmanager
def inside(place: str) -> Iterator[None]:
    """Starts each error with `place`."""
    try:
        yield
    except InvalidInput as error:
        raise InvalidInput(f"{place}.{error}") from None


def parse(body: GraphBody, spec: GraphSpec) -> tuple[Graph, Ids]:
    """The graph, and its nodes' ids."""
    if body.is_molecule:
        graph = _molecule(body.smiles or "", spec)
        return graph, range(len(graph.x))
    ids, edges = structure_of(body)
    if spec.signature_width:  # it reads nothing but the edges
        graph = Graph(np.empty((len(ids), 0), np.float32), edges)
    elif body.x is None:
        graph = _with_attributes(body, edges, spec)
    else:
        graph = Graph(spec.features.from_rows(body.x, "x"), edges, _edge_attr(body, spec))
        _check_weights(graph, spec, "edge_attr[{}]")
    if spec.graph_features:
        values = spec.graph_features.from_attributes([flattened(body.attributes)], "graph")
        graph = replace(graph, graph_x=values)
    return graph, ids


def parse_addition(body: Addition, spec: GraphSpec, stored: Mapping[str, int]) -> tuple[Graph, Ids]:
    """New nodes are numbered after the stored ones."""
    ids = _ids(body.nodes, required=True)
    for index, node in enumerate(ids):
        if str(node) in stored:
            raise InvalidInput(f"nodes[{index}].id: the stored graph already has {node!r:.60}")
    new = {node: len(stored) + at for node, at in positions(ids).items()}
    return _with_attributes(body, _endpoints(body, stored, new), spec), ids


def structure_of(body: GraphBody) -> tuple[Ids, Array]:
    if body.x is not None and body.edge_index is not None:
        edges = _checked(body.edge_index, len(body.x))
        if body.edge_attr is not None and len(body.edge_attr) != edges.shape[1]:
            raise InvalidInput(
                f"edge_attr: has {len(body.edge_attr)} rows for {edges.shape[1]} edges"
            )
        return range(len(body.x)), edges
    ids = _ids(body.nodes or [])
    return ids, _endpoints(body, positions(ids), {})


def positions(ids: Ids) -> dict[str, int]:
    """By text, so that 7 and "7" are the same node, as they are in a CSV file."""
    return {str(node): index for index, node in enumerate(ids)}


def rows_of(asked: Ids, places: Mapping[str, int], ids: Ids, field: str) -> Array:
    return all_found([places.get(str(node)) for node in asked], asked, ids, field)


def all_found(rows: list[int | None], asked: Ids, ids: Ids, field: str) -> Array:
    if unknown := [node for node, row in zip(asked, rows, strict=True) if row is None]:
        raise InvalidInput(
            f"{field}: the graph has no node {listing(unknown)}; it has {listing(ids, 4)}"
        )
    return np.array(rows, np.int64)


def flattened(record: Record) -> Record:
    """A list, `x`, becomes the values `x0`, `x1` and so on."""
    if list not in map(type, record.values()):
        return record
    flat: dict[str, Any] = {}
    for name, value in record.items():
        if isinstance(value, list):
            flat |= {f"{name}{at}": each for at, each in enumerate(value)}
        else:
            flat[name] = value
    return flat


def _molecule(smiles: str, spec: GraphSpec) -> Graph:
    if not spec.molecules:
        raise InvalidInput(
            "smiles: this model was not trained on SMILES; give a graph with the values "
            f"{listing(spec.features.columns)}"
        )
    try:
        graph = molecules.molecule_graph(molecules.read_molecule(smiles))
    except ValueError as error:
        raise InvalidInput(f"smiles: {error}") from None
    return graph if spec.edge_features else replace(graph, edge_x=None)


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


def _edge_attr(body: GraphBody, spec: GraphSpec) -> Array | None:
    if (features := spec.edge_features) is None:
        return None
    if not body.edge_count:
        return np.empty((0, len(features.columns)), np.float32)
    if body.edge_attr is None:
        raise InvalidInput(
            "edge_attr: the model was trained on edge features; give a row of "
            f"{listing(features.columns)} for each edge"
        )
    return features.from_rows(body.edge_attr, "edge_attr")


def _check_weights(graph: Graph, spec: GraphSpec, place: str) -> None:
    if spec.weight and spec.edge_features and graph.edge_x is not None:
        weights = graph.edge_x[:, spec.edge_features.places[spec.weight.column]]
        if (negative := np.flatnonzero(weights < 0)).size:
            raise InvalidInput(f"{place.format(negative[0])}: {spec.weight.column} is negative")


def _ids(nodes: Sequence[Record], *, required: bool = False) -> Ids:
    if not required and not any("id" in node for node in nodes):
        return range(len(nodes))  # d3 then counts positions
    seen: set[str] = set()
    for index, node in enumerate(nodes):
        if type(node.get("id")) not in (int, str):
            raise InvalidInput(f"nodes[{index}].id: should be a string or an integer")
        if str(node["id"]) in seen:
            raise InvalidInput(f"nodes[{index}].id: {node['id']!r:.60} is repeated")
        seen.add(str(node["id"]))
    return [node["id"] for node in nodes]


def _endpoints(body: GraphBody | Addition, known: Mapping[str, int], new: dict[str, int]) -> Array:
    found = []
    for index, link in enumerate(body.link_list):
        for end in ("source", "target"):
            node = link.get(end)
            position = known.get(str(node), new.get(str(node)))
            if type(node) not in (int, str) or position is None:
                raise InvalidInput(
                    f"{body.links_name}[{index}].{end}: no node has the id {node!r:.60}"
                )
            found.append(position)
    return np.array(found, np.int64).reshape(-1, 2).T


def _with_attributes(body: GraphBody | Addition, edges: Array, spec: GraphSpec) -> Graph:
    x, edge_x = _raw_values(body.nodes or [], spec.features, "nodes"), None
    if spec.edge_features:
        edge_x = _raw_values(body.link_list, spec.edge_features, body.links_name)
    _check_weights(graph := Graph(x, edges, edge_x), spec, f"{body.links_name}[{{}}]")
    return graph


def _vector_name(items: Sequence[Record], features: Features) -> str | None:
    """The attribute that lists all of an item's values, if there is one."""
    for name in VECTOR_NAMES if items else ():
        if isinstance(values := items[0].get(name), list) and (
            len(values) == len(features.columns) or not features.knows(f"{name}0")
        ):
            return name
    return None


def _raw_values(items: Sequence[Record], features: Features, name: str) -> Array:
    if (vector := _vector_name(items, features)) is None:
        return features.from_attributes([*map(flattened, items)], f"{name}[{{}}]")
    try:
        rows = matrix([item.get(vector, []) for item in items], "d")
    except ValueError as error:
        raise InvalidInput(f"{name}[].{vector}: {error}") from None
    return features.from_rows(rows, f"{name}[].{vector}")
