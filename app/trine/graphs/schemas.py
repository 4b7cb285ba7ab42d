"""The bodies of the graph routes."""

from functools import partial
from typing import Annotated, Any, NotRequired, Self, TypedDict

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    model_validator,
)

from trine.graphs.arrays import edge_matrix, matrix
from trine.runtime.arrays import Array
from trine.runtime.predictions import Prediction
from trine.runtime.schemas import ModelReply, ModelRequest

MOST_GRAPHS = 100_000
MOST_NODES = 2_000_000
MATRIX_FIELDS = frozenset({"x", "edge_index", "edge_attr"})
BOOKKEEPING = frozenset({"graph", "directed", "multigraph", "num_nodes"})  # of NetworkX and PyG


def _node_id(value: Any) -> int | str:
    if type(value) not in (int, str):
        raise ValueError("a node's id should be a string or an integer")
    return value  # type: ignore[no-any-return]


AS_LISTS = PlainSerializer(lambda array: array.tolist())
Rows = list[list[float | str | None]]
Values = Annotated[
    Array, PlainValidator(partial(matrix, kind="d"), json_schema_input_type=Rows), AS_LISTS
]
EdgeValues = Annotated[Array, PlainValidator(edge_matrix, json_schema_input_type=Rows), AS_LISTS]
Indices = Annotated[
    Array,
    PlainValidator(partial(matrix, kind="i"), json_schema_input_type=list[list[int]]),
    AS_LISTS,
]
NodeId = Annotated[int | str, PlainValidator(_node_id, json_schema_input_type=int | str)]
Objects = Annotated[list[dict[str, Any]], Field(fail_fast=True)]


class Linked(BaseModel):
    links: Objects | None = Field(
        default=None, description="Each has a `source`, a `target` and named attributes."
    )
    edges: Objects | None = Field(default=None, description="NetworkX's name for `links`.")

    @property
    def links_name(self) -> str:
        return "edges" if self.links is None else "links"

    @property
    def link_list(self) -> list[dict[str, Any]]:
        return self.links or self.edges or []

    @property
    def edge_count(self) -> int:
        return len(self.link_list)


class GraphBody(Linked):
    """`x` and `edge_index` as PyG has them, node-link JSON from NetworkX or d3, or `smiles`.

    Edges are undirected unless the model was trained with `--directed`. Edges with the same ends
    and values count once, and self-loops are ignored.
    """

    model_config = ConfigDict(extra="allow")  # they may be the graph's own values

    x: Values | None = Field(default=None, description="A row of raw values for each node.")
    edge_index: Indices | None = Field(default=None, description="[[sources], [targets]]")
    edge_attr: EdgeValues | None = Field(default=None, description="A row for each edge.")
    nodes: Objects | None = Field(
        default=None, description="Each has an `id`, and named attributes or a list `x`."
    )
    smiles: str | None = None

    @model_validator(mode="after")
    def _has_one_form(self) -> Self:
        names = ("x", "edge_index", "nodes", "links", "edges")
        given = {name for name in names if getattr(self, name) is not None}
        if self.smiles is not None and not given:
            return self
        if given not in ({"x", "edge_index"}, {"nodes", "links"}, {"nodes", "edges"}):
            raise ValueError(
                "a graph needs `x` with `edge_index`, or `nodes` with `links` or `edges` "
                "(an empty list, if it has no edges), or `smiles`"
            )
        if not 0 < self.node_count <= MOST_NODES:
            raise ValueError(f"has {self.node_count:,} nodes; give from 1 to {MOST_NODES:,}")
        return self

    @property
    def is_molecule(self) -> bool:
        return self.x is None and self.nodes is None

    @property
    def node_count(self) -> int:
        """For a molecule, an upper bound."""
        return len(self.nodes or self.smiles or ()) if self.x is None else len(self.x)

    @property
    def edge_count(self) -> int:
        return super().edge_count if self.edge_index is None else self.edge_index.size // 2

    @property
    def attributes(self) -> dict[str, Any]:
        """The graph's own values: its other fields, and those in NetworkX's `graph`."""
        others = self.model_extra or {}
        own = {name: others[name] for name in others if name not in BOOKKEEPING}
        return own | nested if isinstance(nested := others.get("graph"), dict) else own


class Addition(Linked):
    """Nodes and links to add to the stored graph, for this request only."""

    model_config = ConfigDict(extra="forbid")

    nodes: Objects = Field(default=[], description="Each has a new `id`, and its attributes.")

    @model_validator(mode="after")
    def _has_one_list(self) -> Self:
        if self.links is not None and self.edges is not None:
            raise ValueError("give `links` or `edges`, not both")
        return self

    @property
    def node_count(self) -> int:
        return len(self.nodes)


NITROMETHANE: dict[str, Any] = {
    "nodes": [{"id": name, "label": "CNO".index(name[0])} for name in ("C", "N", "O1", "O2")],
    "links": [{"source": "N", "target": name} for name in ("C", "O1", "O2")],
}


class ClassifyRequest(ModelRequest):
    model_config = ConfigDict(
        json_schema_extra={"examples": [{"model": "mutag", "graphs": [NITROMETHANE]}]}
    )

    graphs: list[GraphBody] = Field(max_length=MOST_GRAPHS, fail_fast=True)


class OnGraph(ModelRequest):
    graph: GraphBody | None = Field(default=None, description="Left out, the stored graph.")
    add: Addition | None = None

    @model_validator(mode="after")
    def _has_one_graph(self) -> Self:
        if self.graph is not None and self.add is not None:
            raise ValueError("`add` adds to the stored graph; leave out `graph` or `add`")
        return self


class NodesRequest(OnGraph):
    model_config = ConfigDict(json_schema_extra={"examples": [{"model": "cora", "nodes": [0, 1]}]})

    nodes: list[NodeId] | None = Field(
        default=None,
        max_length=MOST_NODES,
        fail_fast=True,
        description="Left out, every node, or with `add` the new ones.",
    )


class ExplainRequest(OnGraph):
    model_config = ConfigDict(json_schema_extra={"examples": [{"model": "cora", "node": 0}]})

    node: NodeId | None = Field(default=None, description="Left out, the whole `graph`.")
    top: int = Field(default=10, ge=1, le=256, description="The most influences to name.")


class Identified(TypedDict):
    id: int | str


class NodePrediction(Identified, Prediction):
    pass


class Influence(Identified):
    """`effect` is how much lower the label's probability, or the value, is without it."""

    effect: float
    element: NotRequired[str]


class NodesReply(ModelReply):
    predictions: list[NodePrediction]


class ExplainReply(ModelReply):
    prediction: Prediction
    influences: list[Influence] = Field(description="Neighbours or nodes, strongest first.")
