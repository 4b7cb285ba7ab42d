"""Seeded random graphs, and specs that take them as they are."""

import numpy as np
import torch
from hypothesis import strategies as st

from trine.graphs.features import Features
from trine.graphs.inputs import Inputs
from trine.graphs.spec import GraphSpec, Weight
from trine.graphs.structure import Graph, merged

WIDTH = 7
CPU = torch.device("cpu")


def random_graph(nodes, edges, seed=0):
    generator = np.random.default_rng(seed)
    return Graph(
        generator.standard_normal((nodes, WIDTH), np.float32),
        generator.integers(nodes, size=(2, edges)),
        generator.random((edges, 2), np.float32),
        generator.standard_normal((1, 3), np.float32),
    )


graphs = st.builds(random_graph, st.integers(1, 40), st.integers(0, 120), st.integers(0, 1000))
STAR = random_graph(51, 50)
STAR.edges[:] = np.arange(1, 51), np.zeros(50)


def unscaled(width):
    return Features(columns=[f"c{at}" for at in range(width)], required=[], fill=[0] * width)


def spec_with(edge_values=False, graph_values=False, weighted=False):
    """A weighted graph is directed too."""
    return GraphSpec(
        layer="any",
        labels=["a", "b", "c"],
        features=unscaled(WIDTH),
        edge_features=unscaled(2) if edge_values else None,
        graph_features=unscaled(3) if graph_values else None,
        weight=Weight(column="c0", typical=1) if weighted else None,
        directed=weighted,
    )


def inputs_of(spec, batch):
    return Inputs.of(spec, merged(batch), [len(each.x) for each in batch], coloured=True)
