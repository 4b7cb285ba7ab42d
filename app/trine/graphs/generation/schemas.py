"""The bodies of `/v1/graphs/generate`."""

from typing import TypedDict

from pydantic import ConfigDict, Field

from trine.runtime.schemas import ModelReply, SeededRequest

MOST_DRAWN = 10_000


class GenerateGraphsRequest(SeededRequest):
    model_config = ConfigDict(json_schema_extra={"examples": [{"count": 2, "seed": 7}]})

    count: int = Field(default=1, ge=1, le=MOST_DRAWN)
    nodes: int | None = Field(default=None, description="Left out, each graph's size is drawn.")
    temperature: float = Field(default=1, ge=0, le=2, description="Lower is plainer.")


class Edge(TypedDict):
    source: int
    target: int


class NodeLink(TypedDict):
    """As NetworkX's `node_link_graph` and the other graph routes read it."""

    directed: bool
    multigraph: bool
    nodes: list[dict[str, int | str]]
    edges: list[Edge]


class GenerateGraphsReply(ModelReply):
    seed: int
    graphs: list[NodeLink]
