"""Serves a class or a number for each node of a graph."""

from dataclasses import replace

import numpy as np

from trine.errors import InvalidInput
from trine.graphs.embeddings.requests import Vectors
from trine.graphs.embeddings.schemas import EmbedRequest
from trine.graphs.explanation import neighbours_of_node, without_links
from trine.graphs.inputs import Inputs, neighbours_of
from trine.graphs.model import INLINE_ROWS, GraphModel
from trine.graphs.parsing import (
    Ids,
    all_found,
    check_size,
    fits,
    inside,
    nodes_fit,
    parse_addition,
    positions,
    rows_of,
)
from trine.graphs.schemas import (
    Addition,
    ExplainReply,
    ExplainRequest,
    GraphBody,
    Influence,
    NodePrediction,
    NodesReply,
    NodesRequest,
    OnGraph,
)
from trine.graphs.spec import STORED_GRAPH
from trine.graphs.stored import load_graph
from trine.graphs.structure import Graph
from trine.graphs.vicinity import Vicinity
from trine.runtime.arrays import Array
from trine.runtime.bundle import Bundle
from trine.runtime.offload import offload, once
from trine.runtime.predictions import predictions_of
from trine.runtime.schemas import Example


class NodeModel(GraphModel):
    pooled = False

    def warm_up(self, bundle: Bundle) -> None:
        """The stored graph never changes, so its answers are worked out once."""
        graph, self._ids = load_graph(bundle.folder / STORED_GRAPH)
        self._positions, self._known = positions(self._ids), graph.known
        inputs = Inputs.of(self.spec, graph, [len(graph.x)], coloured=False)
        self._stored = self.network.run(inputs)
        self._vicinity = Vicinity(graph, inputs.totals)
        self._stored_vectors = once(lambda: self.network.vectors([graph])[0])

    def example(self) -> Example:
        return Example(
            path="/v1/graphs/nodes", body={"model": self.name, "nodes": [*self._ids[:2]]}
        )

    def fits(self, request: NodesRequest) -> bool:
        return self._suits(request, request.nodes or [])

    def can_explain(self, request: ExplainRequest) -> bool:
        return request.node is not None and self._suits(request, [request.node])

    def can_embed(self, request: EmbedRequest) -> bool:
        on_graph = OnGraph.model_construct(graph=request.graph)
        return request.graphs is None and self._suits(on_graph, request.nodes or [])

    async def vectors(self, request: EmbedRequest) -> Vectors:
        request.require_nodes(self.name)
        if request.graph is None:
            values = await offload(self._stored_vectors, inline=False)
            return Vectors(values, self._ids, self._positions)
        graph, ids = await self.posted(request.graph)
        (values,) = await self.embedding_queue.run([graph])
        return Vectors(values, ids, await offload(lambda: positions(ids), inline=False))

    def _suits(self, request: OnGraph, named: Ids) -> bool:
        if request.graph is not None:
            return fits(request.graph, self.spec)
        names = set(map(str, named[:1000]))
        if added := request.add:
            if added.nodes and not nodes_fit(added.nodes, self.spec.features):
                return False
            names |= {
                str(link.get(end)) for link in added.link_list for end in ("source", "target")
            }
            names -= {str(node.get("id")) for node in added.nodes}
        return all(name in self._positions for name in names)

    async def classify(self, request: NodesRequest) -> NodesReply:
        asked = request.nodes
        if request.graph is not None:
            graph, ids = await self.posted(request.graph)
            (outputs,) = await self.queue.run([graph])
            if asked is not None:
                outputs = outputs[await _rows_in(ids, asked)]
        elif request.add is not None:
            graph, rows, ids, _ = await self._added(request.add, asked, self.spec.reach)
            outputs = (await self.queue.run([graph]))[0][rows] if rows.size else self._stored[:0]
        else:
            ids, outputs = self._ids, self._stored
            if asked is not None:
                rows = await offload(lambda: self._rows(asked, ()), inline=len(asked) < INLINE_ROWS)
                outputs = outputs[rows]

        def answers() -> list[NodePrediction]:
            plain = predictions_of(outputs, self.spec.labels)
            pairs = zip(ids if asked is None else asked, plain, strict=True)
            return [{"id": node, **prediction} for node, prediction in pairs]

        predictions = await offload(answers, inline=len(outputs) < INLINE_ROWS)
        return NodesReply.model_construct(model=self.name, predictions=predictions)

    async def explain(self, request: ExplainRequest) -> ExplainReply:
        if request.node is None:
            raise InvalidInput(f"node: {self.name} answers for nodes; name the one to explain")
        # Cutting a link changes the neighbour's degree, so it must not lie on the rim.
        hops = None if self.spec.reach is None else max(self.spec.reach, 2)
        if request.graph is None:
            added = request.add or Addition()
            graph, rows, new_ids, held = await self._added(added, [request.node], hops)
            ids = self._ids
        else:
            whole, ids = await self.posted(request.graph)
            asked, new_ids = await _rows_in(ids, [request.node], "node"), ()
            graph, held = await offload(
                lambda: Vicinity(whole, neighbours_of(self.spec, whole).totals).around(
                    asked, hops, None
                ),
                inline=False,
            )
            rows = np.searchsorted(held, asked)
        row = int(rows[0])
        prediction, found = await self.occlude(
            graph,
            row,
            neighbours_of_node(graph, row),
            lambda neighbours: without_links(graph, row, neighbours),
            request.top,
        )
        influences: list[Influence] = [
            {
                "id": ids[at] if (at := held[local]) < len(ids) else new_ids[at - len(ids)],
                "effect": effect,
            }
            for local, effect in found
        ]
        return ExplainReply(model=self.name, prediction=prediction, influences=influences)

    async def posted(self, body: GraphBody) -> tuple[Graph, Ids]:
        graph, ids = await super().posted(body)
        if self._known is None:
            return graph, ids
        stored, known = self._positions, self._known
        return await offload(lambda: with_known(graph, ids, stored, known), inline=False), ids

    async def _added(
        self, body: Addition, asked: Ids | None, hops: int | None
    ) -> tuple[Graph, Array, Ids, Array]:
        """The vicinity of `asked`, their rows in it, the new ids, and the nodes that it holds."""

        def cut() -> tuple[Graph, Array, Ids, Array]:
            with inside("add"):
                added, new_ids = parse_addition(body, self.spec, self._positions)
            nodes = self._rows(new_ids if asked is None else asked, new_ids)
            graph, held = self._vicinity.around(nodes, hops, added)
            return graph, np.searchsorted(held, nodes), new_ids, held

        check_size([body], self.spec)
        return await offload(cut, inline=False)

    def _rows(self, asked: Ids, new_ids: Ids) -> Array:
        new = {node: len(self._ids) + at for node, at in positions(new_ids).items()}
        rows = [self._positions.get(str(node), new.get(str(node))) for node in asked]
        return all_found(rows, asked, self._ids, "nodes")


def with_known(graph: Graph, ids: Ids, stored: dict[str, int], known: Array) -> Graph:
    """Gives another graph's nodes the training targets of the stored nodes with their ids."""
    rows = np.array([stored.get(str(node), -1) for node in ids])
    if (rows < 0).all() or (isinstance(ids, range) and len(ids) != len(stored)):
        raise InvalidInput(
            "graph: the model has no features, and predicts from its stored nodes' targets; "
            "use their ids, or attach new nodes with `add`"
        )
    return replace(graph, known=np.where(rows[:, None] < 0, np.float32("nan"), known[rows]))


async def _rows_in(ids: Ids, asked: Ids, field: str = "nodes") -> Array:
    inline = len(ids) + len(asked) < INLINE_ROWS
    return await offload(lambda: rows_of(asked, positions(ids), ids, field), inline=inline)
