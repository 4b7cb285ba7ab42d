"""Serves the likelihood of links."""

from collections.abc import Callable
from typing import Any

import numpy as np

from trine.errors import InvalidInput
from trine.graphs.embeddings.requests import Embeds, Vectors
from trine.graphs.embeddings.schemas import EmbedRequest
from trine.graphs.links.schemas import Link, LinksReply, LinksRequest
from trine.graphs.links.scoring import Encoded, LinkScorer, probabilities
from trine.graphs.parsing import Ids, check_size, fits, inside, parse, positions, rows_of
from trine.graphs.schemas import GraphBody
from trine.graphs.spec import STORED_GRAPH, GraphSpec
from trine.graphs.stored import load_graph
from trine.runtime.batching import Batcher
from trine.runtime.bundle import Bundle
from trine.runtime.schemas import Example
from trine.runtime.sessions import Runtime

type Work = tuple[int, Callable[[], Any]]  # its cost, in nodes, edges and pairs


class LinkModel(Embeds):
    queue: Batcher[Work, Any]

    def __init__(self, bundle: Bundle, runtime: Runtime) -> None:
        super().__init__(bundle)
        self.spec = bundle.spec(GraphSpec)
        self.scorer = LinkScorer(bundle.folder, self.spec, runtime)
        self.device = self.scorer.encoder.device
        graph, self._ids = load_graph(bundle.folder / STORED_GRAPH)
        self._positions, self._stored = positions(self._ids), self.scorer.encode(graph, self._ids)
        self.scorer.likeliest(self._stored, 0, 1)
        self.queue = Batcher(
            lambda works: [work() for _, work in works],
            cost=lambda work: work[0],
            budget=1,
            capacity=20_000_000,
            workers=min(2, runtime.workers),
            name=self.name,
        )

    def example(self) -> Example:
        return Example(path="/v1/graphs/links", body={"model": self.name, "node": self._ids[0]})

    def suits(self, graph: GraphBody | None, named: Ids) -> bool:
        if graph is not None:
            return self.spec.signature_width > 0 or fits(graph, self.spec)
        return all(str(node) in self._positions for node in named[:1000])

    def can_embed(self, request: EmbedRequest) -> bool:
        return request.graphs is None and self.suits(request.graph, request.nodes or [])

    async def vectors(self, request: EmbedRequest) -> Vectors:
        request.require_nodes(self.name)

        def work() -> Vectors:
            graph, ids, places = self._graph(request.graph)
            return Vectors(graph.vectors, ids, places)

        return await self._queued(work, request.graph)

    async def links(self, request: LinksRequest) -> LinksReply:
        def work() -> list[Link]:
            graph, ids, places = self._graph(request.graph)
            if request.node is not None:
                (row,) = rows_of([request.node], places, ids, "node")
                rows, logits = self.scorer.likeliest(graph, row, request.top)
                pairs = [(request.node, ids[at]) for at in rows.tolist()]
            else:
                pairs = request.pairs or []
                rows = rows_of([*request.named], places, ids, "pairs").reshape(-1, 2).T
                if (same := np.flatnonzero(rows[0] == rows[1])).size:
                    raise InvalidInput(f"pairs[{same[0]}]: names one node twice")
                logits = self.scorer.logits(graph, rows)
            return [
                {"source": source, "target": target, "probability": each}
                for (source, target), each in zip(
                    pairs, probabilities(logits).tolist(), strict=True
                )
            ]

        links = await self._queued(work, request.graph, len(request.pairs or []))
        return LinksReply.model_construct(model=self.name, links=links)

    async def _queued[Result](
        self, work: Callable[[], Result], graph: GraphBody | None, pairs: int = 0
    ) -> Result:
        check_size([graph] if graph else [], self.spec)
        cost = 1000 + pairs + (graph.node_count + graph.edge_count if graph else 0)
        result: Result = (await self.queue.run([(cost, work)]))[0]
        return result

    def _graph(self, body: GraphBody | None) -> tuple[Encoded, Ids, dict[str, int]]:
        if body is None:
            return self._stored, self._ids, self._positions
        with inside("graph"):
            graph, ids = parse(body, self.spec)
        return self.scorer.encode(graph, ids), ids, positions(ids)
