"""What the served graph models share."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from trine.graphs.embeddings.requests import Embeds
from trine.graphs.explanation import strongest
from trine.graphs.network import BATCH_SIZE, GraphNetwork
from trine.graphs.parsing import Ids, check_size, inside, parse
from trine.graphs.schemas import ExplainReply, ExplainRequest, GraphBody
from trine.graphs.spec import GraphSpec
from trine.graphs.structure import Graph
from trine.runtime.arrays import Array
from trine.runtime.batching import Batcher
from trine.runtime.bundle import Bundle
from trine.runtime.offload import offload
from trine.runtime.predictions import Prediction, predictions_of
from trine.runtime.queues import AnyQueue
from trine.runtime.sessions import Runtime

INLINE_ROWS = 300  # nodes, links or predictions that take under a millisecond
INLINE_SIZE = 2500  # about 40 molecules


class GraphModel(Embeds):
    queue: Batcher[Graph, Array]
    pooled: bool  # whether it answers for whole graphs

    def __init__(self, bundle: Bundle, runtime: Runtime) -> None:
        super().__init__(bundle)
        self.spec = bundle.spec(GraphSpec)
        self.network = GraphNetwork(bundle.folder, self.spec, runtime, pooled=self.pooled)
        self.device = self.network.device
        self.warm_up(bundle)
        batcher = partial(
            Batcher[Graph, Array],
            cost=lambda graph: graph.size,
            budget=BATCH_SIZE,
            capacity=20_000_000,
            name=self.name,
        )
        # Two, so that a large graph does not hold up small ones.
        self.queue = batcher(
            self.network,
            workers=min(2, runtime.workers),
            inline=INLINE_SIZE * (runtime.device == "cpu"),
        )
        self.embedding_queue = batcher(self.network.vectors, workers=1)

    @property
    def queues(self) -> list[AnyQueue]:
        return [self.queue, self.embedding_queue]

    @abstractmethod
    def warm_up(self, bundle: Bundle) -> None:
        """Run the network once. It comes before the workers start, since it may fail."""

    @abstractmethod
    def can_explain(self, request: ExplainRequest) -> bool:
        """A quick look at whether the request is meant for this model."""

    @abstractmethod
    async def explain(self, request: ExplainRequest) -> ExplainReply: ...

    async def parse(self, bodies: Sequence[GraphBody], place: str) -> list[tuple[Graph, Ids]]:
        def parsed(at: int, body: GraphBody) -> tuple[Graph, Ids]:
            with inside(place.format(at)):
                return parse(body, self.spec)

        check_size(bodies, self.spec)
        return await offload(
            lambda: [parsed(at, body) for at, body in enumerate(bodies)],
            inline=sum(map(_parsing_rows, bodies)) < INLINE_ROWS,
        )

    async def posted(self, body: GraphBody) -> tuple[Graph, Ids]:
        return (await self.parse([body], "graph"))[0]

    async def outputs(self, body: GraphBody) -> Array:
        """Probabilities or values, for each node or for the whole graph."""
        graph, _ = await self.posted(body)
        return (await self.queue.run([graph]))[0]

    async def occlude(
        self, graph: Graph, row: int, suspects: Array, without: Callable[[Array], Graph], top: int
    ) -> tuple[Prediction, list[tuple[int, float]]]:
        """The prediction in `row`, and the suspects whose absence moves it most."""
        (outputs,) = await self.queue.run([graph])
        column = outputs[row].argmax()

        async def effects_without(groups: list[Array]) -> Array:
            variants = await offload(lambda: [*map(without, groups)], inline=False)
            others = [each[row, column] for each in await self.queue.run(variants)]
            return float(outputs[row, column]) - np.array(others, np.float64)

        found, effects = await strongest(suspects, graph.size, effects_without)
        pairs = zip(found[:top].tolist(), effects[:top].round(7).tolist(), strict=True)
        return predictions_of(outputs[row : row + 1], self.spec.labels)[0], list(pairs)


def _parsing_rows(body: GraphBody) -> int:
    if body.is_molecule:
        return 20 + 3 * body.node_count
    if body.x is None:
        return 20 + body.node_count + body.edge_count
    return 20 + body.node_count + body.edge_count // (1 if body.edge_attr is not None else 50)
