"""The bodies of the graph routes."""

from functools import partial
from typing import Annotated, Any, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    model_validator,
)
from typing_extensions import TypedDict

from trine.graphs.arrays import matrix
from trine.runtime.model import ModelReply, ModelRequest
from trine.runtime.onnx_graph import Array

MOST_GRAPHS = 100_000
MOST_NODES = 2_000_000
MATRIX_FIELDS = frozenset({"x", "edge_index"})


def _node_id(value: Any) -> int | str:
    if type(value) not in (int, str):
        raise ValueError("a node's id should be a string or an integer")
    return value  # type: ignore[no-any-return]


AS_LISTS = PlainSerializer(lambda array: array.tolist())
Values = Annotated[
    Array,
    PlainValidator(partial(matrix, kind="d"), json_schema_input_type=list[list[float]]),
    AS_LISTS,
]
Indices = Annotated[
    Array,
    PlainValidator(partial(matrix, kind="i"), json_schema_input_type=list[list[int]]),
    AS_LISTS,
]
NodeId = Annotated[int | str, PlainValidator(_node_id, json_schema_input_type=int | str)]
Objects = Annotated[list[dict[str, Any]], Field(fail_fast=True)]


class GraphBody(BaseModel):
    """Either `x` and `edge_index`, as PyG has them, or node-link JSON from NetworkX or d3.

    Edges are undirected. Repeated edges count once, and self-loops are ignored.
    """

    x: Values | None = Field(default=None, description="A row of raw values for each node.")
    edge_index: Indices | None = Field(default=None, description="[[sources], [targets]]")
    nodes: Objects | None = Field(
        default=None, description="Each has an `id`, and named attributes or a list `x`."
    )
    links: Objects | None = Field(default=None, description="Each has a `source` and a `target`.")
    edges: Objects | None = Field(default=None, description="NetworkX's name for `links`.")

    @model_validator(mode="after")
    def _has_one_form(self) -> Self:
        given = {name for name, value in self if value is not None}
        if given not in ({"x", "edge_index"}, {"nodes", "links"}, {"nodes", "edges"}):
            raise ValueError(
                "a graph needs `x` with `edge_index`, or `nodes` with `links` or `edges` "
                "(an empty list, if it has no edges)"
            )
        if not 0 < self.node_count <= MOST_NODES:
            raise ValueError(f"has {self.node_count:,} nodes; give from 1 to {MOST_NODES:,}")
        return self

    @property
    def node_count(self) -> int:
        return len(self.nodes or ()) if self.x is None else len(self.x)


NITROMETHANE: dict[str, Any] = {
    "nodes": [{"id": name, "label": "CNO".index(name[0])} for name in ("C", "N", "O1", "O2")],
    "links": [{"source": "N", "target": name} for name in ("C", "O1", "O2")],
}


class ClassifyRequest(ModelRequest):
    model_config = ConfigDict(
        json_schema_extra={"examples": [{"model": "mutag", "graphs": [NITROMETHANE]}]}
    )

    graphs: list[GraphBody] = Field(max_length=MOST_GRAPHS, fail_fast=True)


class NodesRequest(ModelRequest):
    model_config = ConfigDict(json_schema_extra={"examples": [{"model": "cora", "nodes": [0, 1]}]})

    graph: GraphBody | None = Field(default=None, description="Left out, the stored graph.")
    nodes: list[NodeId] | None = Field(
        default=None, max_length=MOST_NODES, fail_fast=True, description="Left out, every node."
    )


class GraphPrediction(TypedDict):
    label: str
    probabilities: dict[str, float]


class NodePrediction(TypedDict):
    id: int | str
    label: str
    probabilities: dict[str, float]


class ClassifyReply(ModelReply):
    predictions: list[GraphPrediction]


class NodesReply(ModelReply):
    predictions: list[NodePrediction]
