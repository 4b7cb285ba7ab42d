"""The bodies of `/v1/graphs/links`."""

from collections.abc import Iterator
from itertools import chain
from typing import Self, TypedDict

from pydantic import ConfigDict, Field, model_validator

from trine.graphs.schemas import GraphBody, NodeId
from trine.runtime.schemas import ModelReply, ModelRequest

MOST_PAIRS = 1_000_000


class LinksRequest(ModelRequest):
    model_config = ConfigDict(json_schema_extra={"examples": [{"model": "cora-links", "node": 0}]})

    graph: GraphBody | None = Field(default=None, description="Left out, the stored graph.")
    pairs: list[tuple[NodeId, NodeId]] | None = Field(
        default=None, max_length=MOST_PAIRS, fail_fast=True
    )
    node: NodeId | None = Field(default=None, description="To find its likeliest new neighbours.")
    top: int = Field(default=10, ge=1, le=1000)

    @model_validator(mode="after")
    def _asks_one_thing(self) -> Self:
        if (self.pairs is None) == (self.node is None):
            raise ValueError("give either `pairs`, or `node` with `top`")
        return self

    @property
    def named(self) -> Iterator[int | str]:
        return chain.from_iterable(self.pairs or []) if self.node is None else iter([self.node])


class Link(TypedDict):
    source: int | str
    target: int | str
    probability: float


class LinksReply(ModelReply):
    links: list[Link] = Field(description="In the order of `pairs`, or likeliest first.")
