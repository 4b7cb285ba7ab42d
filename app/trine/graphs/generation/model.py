"""Draws graphs, token by token, on the text family's engine."""

from collections.abc import Sequence

import numpy as np

from trine.errors import InvalidInput, TooLarge
from trine.graphs.generation.schemas import GenerateGraphsReply, GenerateGraphsRequest, NodeLink
from trine.graphs.generation.spelling import END, START, Drawn, GeneratorSpec
from trine.runtime.bundle import Bundle
from trine.runtime.model import Model
from trine.runtime.offload import offload
from trine.runtime.schemas import Example
from trine.runtime.sessions import Runtime
from trine.text.engine import Engine
from trine.text.generation.writing import draw
from trine.text.loading import open_network, warm_engine
from trine.text.search import Script, Sentence

MOST_TOKENS = 2_000_000  # in a request


class Drawing:
    """Picks only tokens that spell a graph. Graph i depends on the seed and on i alone."""

    graph: Drawn

    def __init__(
        self, spec: GeneratorSpec, sizes: range, temperature: float, seed: int, index: int
    ) -> None:
        self._reader, self._temperature = spec.alphabet.reading(sizes), temperature
        self._possible = next(self._reader)
        self._generator = np.random.default_rng([seed, index])
        self._done = False

    def __call__(self, log_probs: Sequence[float]) -> int:
        if self._done:
            return END
        possible, at = self._possible, 0
        if len(possible) > 1:
            at = draw(np.take(log_probs, possible), self._temperature, 1, self._generator.random())
        token = int(possible[at])
        try:
            self._possible = self._reader.send(token)
        except StopIteration as end:
            self.graph, self._done = end.value, True
        return token


class GraphGenerator(Model):
    queue: Engine

    def __init__(self, bundle: Bundle, runtime: Runtime) -> None:
        super().__init__(bundle)
        self.spec = bundle.spec(GeneratorSpec)
        network = open_network(bundle.folder, self.spec.architecture, runtime)
        self.device, self.precision = runtime.device, network.precision
        shortest = Sentence([], 1, 1, script=Script([START], lambda _: END))
        self.queue = warm_engine(network, self.name, [[shortest]])

    def example(self) -> Example:
        return Example(path="/v1/graphs/generate", body={"model": self.name, "seed": 7})

    async def drawn(self, request: GenerateGraphsRequest, seed: int) -> list[Drawn]:
        spec = self.spec
        sizes = range(spec.fewest_nodes, spec.alphabet.most_nodes + 1)
        if request.nodes is not None:
            if request.nodes not in sizes:
                raise InvalidInput(f"nodes: {self.name} has learnt from {sizes[0]} to {sizes[-1]}")
            sizes = range(request.nodes, request.nodes + 1)
        if request.count > (most := max(1, MOST_TOKENS // spec.usual_tokens)):
            raise TooLarge(f"count: {self.name} draws up to {most:,} graphs at a time")
        drawings = await offload(
            lambda: [
                Drawing(spec, sizes, request.temperature, seed, at) for at in range(request.count)
            ],
            inline=request.count < 20,
        )
        await self.queue.run(
            [
                Sentence([], 1, spec.usual_tokens, script=Script([START], each, bounded=False))
                for each in drawings
            ]
        )
        return [each.graph for each in drawings]

    async def generate(self, request: GenerateGraphsRequest) -> GenerateGraphsReply:
        seed = request.drawn_seed()
        drawn = await self.drawn(request, seed)
        graphs = await offload(lambda: [*map(self._node_link, drawn)], inline=len(drawn) < 5)
        return GenerateGraphsReply.model_construct(model=self.name, seed=seed, graphs=graphs)

    def _node_link(self, graph: Drawn) -> NodeLink:
        alphabet = self.spec.alphabet
        nodes: list[dict[str, int | str]] = [{"id": at} for at in range(graph.nodes)]
        for node, kind in zip(nodes, graph.kinds, strict=False):
            node[alphabet.attribute] = alphabet.kinds[kind]
        return {
            "directed": alphabet.directed,
            "multigraph": False,
            "nodes": nodes,
            "edges": [{"source": source, "target": target} for source, target in graph.edges],
        }
