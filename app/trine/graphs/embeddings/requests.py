"""Answers `/v1/graphs/embed` from a model's vectors."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from trine.errors import InvalidInput, TooLarge
from trine.graphs.embeddings import geometry
from trine.graphs.embeddings.schemas import Embedding, EmbedReply, EmbedRequest
from trine.graphs.parsing import Ids, rows_of
from trine.runtime.arrays import Array
from trine.runtime.model import Model
from trine.runtime.offload import offload

MOST_NUMBERS = 30_000_000  # in a reply; a nearest node counts as ten
MOST_COMPARISONS = 2_000_000_000


@dataclass(frozen=True)
class Vectors:
    values: Array  # of unit length
    ids: Ids
    positions: Mapping[str, int]


class Embeds(Model):
    @abstractmethod
    def can_embed(self, request: EmbedRequest) -> bool:
        """A quick look at whether the request is meant for this model."""

    @abstractmethod
    async def vectors(self, request: EmbedRequest) -> Vectors:
        """Of every node or graph, and not only of those that are asked for."""

    async def embed(self, request: EmbedRequest) -> EmbedReply:
        vectors = await self.vectors(request)
        embeddings = await offload(lambda: _embeddings(vectors, request), inline=False)
        return EmbedReply.model_construct(model=self.name, embeddings=embeddings)


def _embeddings(vectors: Vectors, request: EmbedRequest) -> list[Embedding]:
    values, ids = vectors.values, vectors.ids
    asked = ids if request.nodes is None else request.nodes
    numbers = len(asked) * (values.shape[1] * request.vectors + 10 * request.nearest)
    if numbers > MOST_NUMBERS:
        raise TooLarge(
            f"{numbers:,} numbers are over the limit of {MOST_NUMBERS:,}; "
            "ask for fewer at a time, or set `vectors` to false"
        )
    if request.nearest and len(asked) * len(ids) > MOST_COMPARISONS:
        raise TooLarge(f"nearest: ask for at most {MOST_COMPARISONS // len(ids):,} at a time")
    if (request.clusters or 0) > len(ids):
        raise InvalidInput(f"clusters: there are only {len(ids)} to cluster")
    rows = np.arange(len(ids)) if asked is ids else rows_of(asked, vectors.positions, ids, "nodes")
    embeddings: list[Embedding] = [{"id": each} for each in asked]
    if request.vectors:
        for each, vector in zip(
            embeddings, values[rows].astype(float).round(6).tolist(), strict=True
        ):
            each["vector"] = vector
    if request.nearest:
        found, cosines = geometry.nearest(values, rows, request.nearest)
        for each, *near in zip(embeddings, found.tolist(), cosines.round(6).tolist(), strict=True):
            each["nearest"] = [
                {"id": ids[at], "similarity": x} for at, x in zip(*near, strict=True)
            ]
    if request.clusters:
        labels = geometry.clusters(values, request.clusters)[rows].tolist()
        for each, label in zip(embeddings, labels, strict=True):
            each["cluster"] = label
    return embeddings
