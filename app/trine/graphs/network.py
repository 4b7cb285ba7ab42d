"""Runs an exported graph network."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from trine.graphs.spec import NETWORK
from trine.graphs.structure import Graph, Groups, merged
from trine.runtime.onnx_graph import Array
from trine.runtime.sessions import Runtime, device_of


class GraphNetwork:
    def __init__(self, folder: Path, runtime: Runtime) -> None:
        self._session = runtime.open(folder / NETWORK)
        self.device = device_of(self._session)
        self._inputs = {each.name for each in self._session.get_inputs()}

    def __call__(self, graphs: Sequence[Graph]) -> list[Array]:
        """One run for all graphs. Each gets probabilities [nodes, classes], or [1, classes]."""
        whole, sizes = merged(graphs), [len(graph.x) for graph in graphs]
        groups = {"neighbours": Groups.neighbourhoods(whole)}
        if pooled := "members.tables" in self._inputs:
            groups["members"] = Groups.consecutive(sizes)
        feed: dict[str, Any] = {"x": whole.x}
        for name, each in groups.items():
            feed[f"{name}.tables"], feed[f"{name}.places"] = each.tables()
            feed[f"{name}.sizes"] = each.sizes.astype(np.float32)[:, None]
        probabilities = self._session.run(None, {name: feed[name] for name in self._inputs})[0]
        if pooled:
            return list(probabilities[:, None])
        return np.split(probabilities, np.cumsum(sizes[:-1], dtype=np.int64))
