"""Serves a class or a number for each whole graph."""

from typing import Any

import numpy as np

from trine.errors import InvalidInput
from trine.graphs import molecules
from trine.graphs.embeddings.requests import Vectors
from trine.graphs.embeddings.schemas import EmbedRequest
from trine.graphs.explanation import without_nodes
from trine.graphs.features import Features
from trine.graphs.model import INLINE_ROWS, GraphModel
from trine.graphs.parsing import fits, parse
from trine.graphs.schemas import (
    ClassifyRequest,
    ExplainReply,
    ExplainRequest,
    GraphBody,
    Influence,
)
from trine.runtime.bundle import Bundle
from trine.runtime.offload import offload
from trine.runtime.predictions import ClassifyReply, predictions_of
from trine.runtime.schemas import Example

CAFFEINE = "Cn1cnc2c1c(=O)n(C)c(=O)n2C"


class WholeGraphModel(GraphModel):
    pooled = True

    def warm_up(self, bundle: Bundle) -> None:
        self.network([parse(GraphBody(**self._example_graph()), self.spec)[0]])

    def _example_graph(self) -> dict[str, Any]:
        spec = self.spec
        if spec.molecules and molecules.can_read_smiles():
            return {"smiles": CAFFEINE}
        graph: dict[str, Any] = {"x": [_example_row(spec.features)] * 2, "edge_index": [[0], [1]]}
        if spec.edge_features:
            graph["edge_attr"] = [_example_row(spec.edge_features)]
        if features := spec.graph_features:
            row = _example_row(features)
            graph["graph"] = {name: row[at] for name, at in features.places.items()}
        return graph

    def example(self) -> Example:
        body: dict[str, Any] = {"model": self.name, "graphs": [self._example_graph()]}
        return Example(path="/v1/graphs/classify", body=body)

    def fits(self, request: ClassifyRequest) -> bool:
        return all(fits(body, self.spec) for body in request.graphs[:1])

    async def classify(self, request: ClassifyRequest) -> ClassifyReply:
        parsed = await self.parse(request.graphs, "graphs[{}]")
        rows = await self.queue.run([graph for graph, _ in parsed])
        predictions = await offload(
            lambda: predictions_of(np.concatenate(rows), self.spec.labels) if rows else [],
            inline=len(rows) < INLINE_ROWS,
        )
        return ClassifyReply.model_construct(model=self.name, predictions=predictions)

    def can_embed(self, request: EmbedRequest) -> bool:
        return request.graphs is not None and fits(request.graphs[0], self.spec)

    async def vectors(self, request: EmbedRequest) -> Vectors:
        if request.graphs is None:
            raise InvalidInput(f"{self.name} embeds whole graphs; give a list of them as `graphs`")
        parsed = await self.parse(request.graphs, "graphs[{}]")
        rows = await self.embedding_queue.run([graph for graph, _ in parsed])
        return Vectors(np.concatenate(rows), range(len(rows)), {})

    def can_explain(self, request: ExplainRequest) -> bool:
        return request.node is None and request.graph is not None and fits(request.graph, self.spec)

    async def explain(self, request: ExplainRequest) -> ExplainReply:
        if (body := request.graph) is None or request.node is not None:
            raise InvalidInput(f"{self.name} answers for whole graphs; give `graph` and no `node`")
        graph, ids = await self.posted(body)
        suspects = np.arange(len(ids) if len(ids) > 1 else 0)  # a graph needs one node
        prediction, found = await self.occlude(
            graph, 0, suspects, lambda nodes: without_nodes(graph, nodes), request.top
        )
        influences: list[Influence] = [{"id": ids[at], "effect": effect} for at, effect in found]
        if body.is_molecule:
            elements = await offload(lambda: molecules.elements_of(body.smiles or ""), inline=False)
            for influence, (at, _) in zip(influences, found, strict=True):
                influence["element"] = elements[at]
        return ExplainReply(model=self.name, prediction=prediction, influences=influences)


def _example_row(features: Features) -> list[Any]:
    row: list[Any] = [0.0] * len(features.columns)
    for at, value in zip(features.numeric, features.fill, strict=True):
        row[at] = value
    for name, levels in features.levels.items():
        row[features.places[name]] = levels[0]
    for name in features.categories:
        row[next(at for at, each in enumerate(features.columns) if each.startswith(name))] = 1.0
    return row
