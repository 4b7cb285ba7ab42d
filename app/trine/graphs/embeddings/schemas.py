"""The bodies of `/v1/graphs/embed`."""

from typing import NotRequired, Self, TypedDict

from pydantic import ConfigDict, Field, model_validator

from trine.errors import InvalidInput
from trine.graphs.schemas import MOST_GRAPHS, MOST_NODES, GraphBody, NodeId
from trine.runtime.schemas import ModelReply, ModelRequest


class EmbedRequest(ModelRequest):
    model_config = ConfigDict(
        json_schema_extra={"examples": [{"model": "cora-links", "nodes": [0], "nearest": 3}]}
    )

    graph: GraphBody | None = Field(default=None, description="Left out, the stored graph.")
    nodes: list[NodeId] | None = Field(
        default=None, max_length=MOST_NODES, fail_fast=True, description="Left out, every node."
    )
    graphs: list[GraphBody] | None = Field(
        default=None,
        min_length=1,
        max_length=MOST_GRAPHS,
        fail_fast=True,
        description="For a model of whole graphs.",
    )
    nearest: int = Field(default=0, ge=0, le=1000, description="How many to name for each.")
    clusters: int | None = Field(default=None, ge=1, le=256, description="Among all, by k-means.")
    vectors: bool = Field(default=True, description="False leaves them out of the reply.")

    @model_validator(mode="after")
    def _asks_one_thing(self) -> Self:
        if self.graphs is not None and (self.graph is not None or self.nodes is not None):
            raise ValueError("give `graphs` for whole graphs, or `graph` and `nodes` for nodes")
        return self

    def require_nodes(self, model: str) -> None:
        if self.graphs is not None:
            raise InvalidInput(f"graphs: {model} embeds the nodes of one `graph`")


class Near(TypedDict):
    id: int | str
    similarity: float


class Embedding(TypedDict):
    """A graph's `id` is its place in `graphs`."""

    id: int | str
    vector: NotRequired[list[float]]
    nearest: NotRequired[list[Near]]
    cluster: NotRequired[int]


class EmbedReply(ModelReply):
    embeddings: list[Embedding]
