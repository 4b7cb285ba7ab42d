"""Runs an exported graph network."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from trine.graphs.embeddings.hidden import joined, with_hidden_outputs
from trine.graphs.inputs import Inputs
from trine.graphs.spec import NETWORK, GraphSpec
from trine.graphs.stages import Stages
from trine.graphs.structure import Graph, merged
from trine.runtime.arrays import Array
from trine.runtime.offload import once
from trine.runtime.onnx_graph import MemoryModel
from trine.runtime.sessions import Runtime

BATCH_SIZE = 50_000  # in the units of `Graph.size`
# The rows that one table gathers should stay in a CPU's cache, and keep a GPU busy.
TABLE_ENTRIES = {"cpu": 2048, "cuda": 2**20}
STAGED_ENTRIES = 200_000  # from here, the CPU gains from `Stages`


class _Runner:
    """Feeds a network what it takes, of all that `Inputs` holds."""

    def __init__(self, model: MemoryModel, runtime: Runtime) -> None:
        self._session = runtime.open(model)
        self._stages = None if runtime.replays else once(lambda: Stages(model, runtime))
        self._table_entries = TABLE_ENTRIES["cuda" if runtime.replays else "cpu"]
        self.names = {each.name for each in self._session.get_inputs()}

    def __call__(self, inputs: Inputs) -> list[Array]:
        sets = {"neighbours": inputs.neighbours, "members": inputs.members}
        feed: dict[str, Any] = {"x": inputs.x, "graph_x": inputs.graph_x, "colours": inputs.colours}
        feed["graph_of"] = inputs.members.owners if "graph_of" in self.names else None
        for name, groups in sets.items():
            totals = inputs.totals if name == "neighbours" else groups.totals
            feed[f"{name}.sizes"], feed[f"{name}.degrees"] = totals[:, :1], totals[:, 1:]
            feed[f"{name}.edge_x"] = groups.edge_x
            feed[f"{name}.weights"] = None if groups.weights is None else groups.weights[:, None]
        if self._stages and len(inputs.neighbours.members) >= STAGED_ENTRIES:
            return self._stages().outputs(feed, sets)
        for name, groups in sets.items():
            if f"{name}.places" in self.names:
                entries, owners, feed[f"{name}.places"] = groups.tables(self._table_entries)
                feed[f"{name}.entries"], feed[f"{name}.owners"] = entries, owners
                feed[f"{name}.tables"] = [groups.members[table] for table in entries]
        return self._session.outputs({name: feed[name] for name in self.names})


class GraphNetwork:
    def __init__(self, folder: Path, spec: GraphSpec, runtime: Runtime, *, pooled: bool) -> None:
        model = MemoryModel.read(folder / NETWORK)
        self._runner = _Runner(model, runtime)
        self._embedder = once(lambda: _Runner(with_hidden_outputs(model), runtime))
        self._spec, self._pooled = spec, pooled
        self.device = runtime.device

    def __call__(self, graphs: Sequence[Graph]) -> list[Array]:
        """One run for all. Each gets probabilities or values, [nodes or 1, classes or 1]."""
        return self._for_each(graphs, self.run)

    def vectors(self, graphs: Sequence[Graph]) -> list[Array]:
        """Likewise, embeddings."""

        def embedded(inputs: Inputs) -> Array:
            return joined(self._embedder()(inputs), classes=bool(self._spec.labels))

        return self._for_each(graphs, embedded)

    def _for_each(self, graphs: Sequence[Graph], run: Callable[[Inputs], Array]) -> list[Array]:
        sizes = [len(graph.x) for graph in graphs]
        coloured = "colours" in self._runner.names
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
        return self._runner(inputs)[0]
