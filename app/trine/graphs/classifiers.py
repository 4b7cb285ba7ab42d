"""The served graph models: classifiers of whole graphs, and of a graph's nodes."""

from collections.abc import Sequence

import numpy as np

from trine.errors import InvalidInput, listing
from trine.graphs.network import GraphNetwork
from trine.graphs.parsing import Ids, check_size, fits, parse, positions
from trine.graphs.schemas import (
    ClassifyReply,
    ClassifyRequest,
    GraphBody,
    GraphPrediction,
    NodePrediction,
    NodesReply,
    NodesRequest,
)
from trine.graphs.spec import STORED_GRAPH, GraphSpec
from trine.graphs.stored import load_graph
from trine.graphs.structure import Graph
from trine.runtime.bundle import Bundle
from trine.runtime.model import Example, Model
from trine.runtime.offload import offload
from trine.runtime.onnx_graph import Array
from trine.runtime.queues import Batcher
from trine.runtime.sessions import Runtime

INLINE_ROWS = 300  # nodes, links or predictions that take under a millisecond


class GraphModel(Model):
    queue: Batcher[Graph, Array]

    def __init__(self, bundle: Bundle, runtime: Runtime) -> None:
        super().__init__(bundle)
        self.spec = bundle.spec(GraphSpec)
        self.network = GraphNetwork(bundle.folder, runtime)
        self.device = self.network.device
        self.network(
            [Graph(np.ones((2, self.spec.features.width), np.float32), np.eye(2, dtype=int))]
        )
        self.queue = Batcher(
            self.network,
            cost=lambda graph: graph.size,
            budget=50_000,
            capacity=20_000_000,
            workers=min(2, runtime.workers),  # so that a large graph does not hold up small ones
            name=self.name,
        )

    async def parse(self, bodies: Sequence[GraphBody], place: str) -> list[tuple[Graph, Ids]]:
        features = self.spec.features
        check_size(bodies, features)
        return await offload(
            lambda: [parse(body, features, place.format(at)) for at, body in enumerate(bodies)],
            inline=sum(map(_parsing_rows, bodies)) < INLINE_ROWS,
        )

    def predictions(self, probabilities: Array) -> list[GraphPrediction]:
        labels = self.spec.labels
        rows = probabilities.astype(np.float64).round(7).tolist()  # float32's digits, and no more
        return [
            {"label": labels[best], "probabilities": dict(zip(labels, row, strict=True))}
            for best, row in zip(probabilities.argmax(axis=1).tolist(), rows, strict=True)
        ]


def _parsing_rows(body: GraphBody) -> int:
    edges = body.edge_index.size // 100 if body.edge_index is not None else 0
    return 20 + body.node_count + len(body.links or body.edges or ()) + edges


class GraphClassifier(GraphModel):
    def example(self) -> Example:
        width = len(self.spec.features.columns)
        graph = {"x": np.eye(2, width).tolist(), "edge_index": [[0], [1]]}
        return Example(path="/v1/graphs/classify", body={"model": self.name, "graphs": [graph]})

    def fits(self, request: ClassifyRequest) -> bool:
        return all(fits(body, self.spec.features) for body in request.graphs[:1])

    async def classify(self, request: ClassifyRequest) -> ClassifyReply:
        parsed = await self.parse(request.graphs, "graphs[{}]")
        rows = await self.queue.run([graph for graph, _ in parsed])
        predictions = await offload(
            lambda: self.predictions(np.concatenate(rows)) if rows else [],
            inline=len(rows) < INLINE_ROWS,
        )
        return ClassifyReply.model_construct(model=self.name, predictions=predictions)


class NodeClassifier(GraphModel):
    def __init__(self, bundle: Bundle, runtime: Runtime) -> None:
        raw, self._ids = load_graph(bundle.folder / STORED_GRAPH)
        super().__init__(bundle, runtime)
        self._positions = positions(self._ids)
        # The stored graph never changes, so its answers are worked out once.
        (self._stored,) = self.network([Graph(self.spec.features.scaled(raw.x), raw.edges)])

    def example(self) -> Example:
        return Example(
            path="/v1/graphs/nodes", body={"model": self.name, "nodes": [*self._ids[:2]]}
        )

    def fits(self, request: NodesRequest) -> bool:
        if request.graph is not None:
            return fits(request.graph, self.spec.features)
        return all(str(node) in self._positions for node in (request.nodes or [])[:1000])

    async def classify(self, request: NodesRequest) -> NodesReply:
        if request.graph is None:
            ids, probabilities = self._ids, self._stored
        else:
            ((graph, ids),) = await self.parse([request.graph], "graph")
            (probabilities,) = await self.queue.run([graph])
        asked = ids if request.nodes is None else request.nodes
        rows = len(asked) + (0 if request.graph is None else len(ids))
        predictions = await offload(
            lambda: self._answers(ids, probabilities, asked), inline=rows < INLINE_ROWS
        )
        return NodesReply.model_construct(model=self.name, predictions=predictions)

    def _answers(self, ids: Ids, probabilities: Array, asked: Ids) -> list[NodePrediction]:
        if asked is not ids:
            known = self._positions if ids is self._ids else positions(ids)
            if unknown := [node for node in asked if str(node) not in known]:
                raise InvalidInput(
                    f"nodes: the graph has no node {listing(unknown)}; it has {listing(ids, 4)}"
                )
            probabilities = probabilities[[known[str(node)] for node in asked]]
        pairs = zip(asked, self.predictions(probabilities), strict=True)
        return [{"id": node, **prediction} for node, prediction in pairs]
