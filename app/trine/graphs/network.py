"""Runs an exported graph network."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from trine.graphs.embeddings.hidden import joined, with_hidden_outputs
from trine.graphs.inputs import Inputs
from trine.graphs.spec import NETWORK, GraphSpec
from trine.graphs.structure import Graph, Groups, merged
from trine.runtime.arrays import Array
from trine.runtime.offload import once
from trine.runtime.onnx_graph import MemoryModel
from trine.runtime.sessions import Runtime

BATCH_SIZE = 50_000  # in the units of `Graph.size`
# The rows that one table gathers should stay in a CPU's cache, and keep a GPU busy.
TABLE_ENTRIES = {"cpu": 2048, "cuda": 2**20}


class GraphNetwork:
    def __init__(self, folder: Path, spec: GraphSpec, runtime: Runtime, *, pooled: bool) -> None:
        model = MemoryModel.read(folder / NETWORK)
        self._session = runtime.open(model)
        self._embedder = once(lambda: runtime.open(with_hidden_outputs(model)))
        self._table_entries = TABLE_ENTRIES["cuda" if runtime.replays else "cpu"]
        self._spec, self._pooled = spec, pooled
        self._names = {each.name for each in self._session.get_inputs()}
        self.device = runtime.device

    def __call__(self, graphs: Sequence[Graph]) -> list[Array]:
        """One run for all. Each gets probabilities or values, [nodes or 1, classes or 1]."""
        return self._for_each(graphs, self.run)

    def vectors(self, graphs: Sequence[Graph]) -> list[Array]:
        """Likewise, embeddings."""

        def embedded(inputs: Inputs) -> Array:
            outputs = self._embedder().outputs(self._fed(inputs))
            return joined(outputs, classes=bool(self._spec.labels))

        return self._for_each(graphs, embedded)

    def _for_each(self, graphs: Sequence[Graph], run: Callable[[Inputs], Array]) -> list[Array]:
        sizes = [len(graph.x) for graph in graphs]
        coloured = "colours" in self._names
        outputs = run(Inputs.of(self._spec, merged(graphs), sizes, coloured=coloured))
        if self._pooled:
            return list(outputs[:, None])
        return np.split(outputs, np.cumsum(sizes[:-1], dtype=np.int64))

    def in_batches(self, graphs: Iterable[Graph]) -> Array:
        """The rows of any number of graphs, in bounded memory."""
        outputs, batch, size = list[Array](), list[Graph](), 0
        for graph in graphs:
            if batch and size + graph.size > BATCH_SIZE:
                outputs += self(batch)
                batch, size = [], 0
            batch.append(graph)
            size += graph.size
        return np.concatenate(outputs + self(batch))

    def run(self, inputs: Inputs) -> Array:
        return self._session.outputs(self._fed(inputs))[0]

    def _fed(self, inputs: Inputs) -> dict[str, Any]:
        feed = {"x": inputs.x, "graph_x": inputs.graph_x, "colours": inputs.colours}
        feed["graph_of"] = inputs.members.owners if "graph_of" in self._names else None
        feed |= self._feed("neighbours", inputs.neighbours, inputs.totals)
        feed |= self._feed("members", inputs.members, inputs.members.totals)
        return {name: feed[name] for name in self._names}

    def _feed(self, name: str, groups: Groups, totals: Array) -> dict[str, Any]:
        feed: dict[str, Any] = {"sizes": totals[:, :1], "degrees": totals[:, 1:]}
        if f"{name}.places" in self._names:
            feed["entries"], feed["owners"], feed["places"] = groups.tables(self._table_entries)
            if f"{name}.tables" in self._names:
                feed["tables"] = [groups.members[table] for table in feed["entries"]]
            feed["edge_x"] = groups.edge_x
            feed["weights"] = None if groups.weights is None else groups.weights[:, None]
        return {f"{name}.{key}": value for key, value in feed.items()}
