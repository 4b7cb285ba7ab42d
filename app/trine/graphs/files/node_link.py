"""Reads graphs that are documents: node-link JSON, JSON Lines of graphs, and GraphML."""

import io
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

import numpy as np
import polars as pl

from trine.errors import InvalidInput, validated
from trine.graphs.features import level_of
from trine.graphs.files.dataset import Dataset
from trine.graphs.files.tables import Table, plain_columns
from trine.graphs.parsing import Record, flattened, structure_of
from trine.graphs.schemas import GraphBody
from trine.unpacking import format_of, read_bytes, read_text

MOST_ATTRIBUTES = 20_000


def read_graph_document(path: Path) -> Dataset:
    """One graph, whose nodes are the examples."""
    with _at(path.name):
        document = _graphml(path) if format_of(path) == ".graphml" else json.loads(read_text(path))
        body = _body(document)
        ids, edges = structure_of(body)
        if body.nodes and "id" not in body.nodes[0]:  # d3's links count positions
            names = [node.get("name") for node in body.nodes]
            if all(isinstance(name, str) for name in names) and len(set(names)) == len(names):
                ids = list(map(str, names))
        nodes, links = _records(body)
        table = _table(path.name, nodes, "node")
        return Dataset(
            examples=table,
            names=pl.DataFrame({"id": list(map(str, ids))}),
            nodes=table,
            edges=edges,
            edge_values=_table(path.name, links, "edge"),
        )


def read_graph_lines(path: Path) -> Dataset:
    """A graph on each line. Its other fields, and those in its `graph`, describe it as a whole."""
    nodes: list[Record] = []
    links, graphs, edges, sizes, lines = [], [], [], [], []
    unit, documents = _documents(path)
    for line, document in documents:
        with _at(f"{path.name}, {unit} {line}"):
            body = _body(document)
            edges.append(structure_of(body)[1] + len(nodes))
        own_nodes, own_links = _records(body)
        nodes += own_nodes
        links += own_links
        graphs.append(body.attributes)
        sizes.append(len(own_nodes))
        lines.append(line)
    if not graphs:
        raise InvalidInput(f"{path.name} is empty")
    with _at(path.name):
        examples = replace(_table(path.name, graphs, unit), lines=np.array(lines))
        naming = [name] if (name := examples.find("id", "name")) else []
        return Dataset(
            examples=examples,
            names=examples.cells[naming] if naming else pl.DataFrame({unit: lines}),
            nodes=_table(path.name, nodes, "node"),
            edges=np.hstack(edges),
            edge_values=_table(path.name, links, "edge"),
            graph_values=examples.without(examples.find("id")),
            sizes=np.array(sizes),
            target=examples.find("label", "y", "target") or examples.lone_value("y"),
        )


def _documents(path: Path) -> tuple[str, Iterator[tuple[int, object]]]:
    """Each line's, or each in one JSON list, with its number and what that counts."""

    def parsed(place: str, text: str) -> Any:
        with _at(place):
            return json.loads(text)

    if (text := read_text(path)).lstrip().startswith("["):
        return "graph", enumerate(parsed(path.name, text), start=1)
    lines = enumerate(io.StringIO(text, newline=None), start=1)
    return "line", (
        (at, parsed(f"{path.name}, line {at}", each)) for at, each in lines if each.strip()
    )


@contextmanager
def _at(place: str) -> Iterator[None]:
    try:
        yield
    except json.JSONDecodeError as error:
        raise InvalidInput(f"{place} is not valid JSON: {error}") from None
    except (InvalidInput, pl.exceptions.PolarsError) as error:
        raise InvalidInput(f"{place}: {str(error).splitlines()[0]}") from None


def _body(document: object) -> GraphBody:
    if not isinstance(document, dict):
        raise InvalidInput("should be a JSON object: one graph")
    if (body := validated(GraphBody, document)).is_molecule:
        raise InvalidInput("give molecules as a table with a `smiles` column")
    return body


def _records(body: GraphBody) -> tuple[list[Record], list[Record]]:
    """The attributes of its nodes and of its edges."""
    if body.x is None or body.edge_index is None:
        return (
            [{key: node[key] for key in node if key != "id"} for node in body.nodes or []],
            [
                {key: link[key] for key in link if key not in ("source", "target", "key")}
                for link in body.links or body.edges or []
            ],
        )
    values = np.empty((body.edge_index.size // 2, 0)) if body.edge_attr is None else body.edge_attr
    return [{"x": row} for row in body.x.tolist()], [{"x": row} for row in values.tolist()]


def _table(name: str, records: Sequence[Record], unit: str) -> Table:
    if len({len(x) if isinstance(x := each.get("x"), list) else None for each in records}) > 1:
        raise InvalidInput(f"every {unit} needs the same number of values")
    records = [*map(flattened, records)]
    keys = dict.fromkeys(key for record in records for key in record)
    if len(keys) > MOST_ATTRIBUTES:
        raise InvalidInput(f"the {unit}s have over {MOST_ATTRIBUTES:,} attributes")
    cells = pl.DataFrame([_column(key, [record.get(key) for record in records]) for key in keys])
    return replace(Table.of(name, plain_columns(cells), unit, len(records)), has_header=False)


def _column(name: str, values: list[Any]) -> pl.Series:
    kinds = set(map(type, values)) - {type(None)}
    if kinds == {int}:  # they may be ids, which floats would merge; longer ones become text
        with suppress(OverflowError, TypeError):
            return pl.Series(name, values, pl.Int64)
    elif kinds <= {int, float}:
        return pl.Series(name, values, pl.Float64, strict=False)
    scalars = (None if each is None or isinstance(each, list | dict) else each for each in values)
    return pl.Series(
        name, [None if each is None else level_of(each) for each in scalars], pl.String
    )


def _graphml(path: Path) -> dict[str, Any]:
    import networkx as nx

    try:
        graph = nx.read_graphml(io.BytesIO(read_bytes(path)), force_multigraph=True)
    except (ParseError, nx.NetworkXError, ValueError, KeyError) as error:
        raise InvalidInput(f"not valid GraphML: {error}") from None
    node_default, edge_default = (graph.graph.get(f"{of}_default", {}) for of in ("node", "edge"))
    return {
        "nodes": [node_default | values | {"id": node} for node, values in graph.nodes(data=True)],
        "links": [
            edge_default | values | {"source": source, "target": target}
            for source, target, values in graph.edges(data=True)
        ],
    }
