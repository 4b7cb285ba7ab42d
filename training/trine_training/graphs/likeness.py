"""How alike two sets of graphs are: MMD of degrees and clustering, as in You et al. 2018."""

from collections.abc import Sequence

import networkx as nx
import numpy as np
from scipy.spatial.distance import cdist

from trine.graphs.generation.spelling import Drawn
from trine.runtime.arrays import Array

CLUSTERING_BINS = 100
CLUSTERING_WIDTH = 0.1  # of the kernel; for degrees it is 1


def likeness(first: Sequence[Drawn], second: Sequence[Drawn]) -> dict[str, float]:
    """Lower is more alike. Direction is ignored."""
    graphs = [undirected(each) for each in (*first, *second)]
    most = max(each.nodes for each in (*first, *second))
    degrees = [np.bincount([d for _, d in each.degree], minlength=most) for each in graphs]
    clustering = [
        np.histogram(list(nx.clustering(each).values()), CLUSTERING_BINS, (0, 1))[0]
        for each in graphs
    ]
    return {
        "degree_mmd": mmd(np.array(degrees), len(first), 1),
        "clustering_mmd": mmd(np.array(clustering), len(first), CLUSTERING_WIDTH * CLUSTERING_BINS),
    }


def mmd(histograms: Array, first: int, width: float) -> float:
    """MMD² between the `first` rows and the rest, with k = exp(−EMD² / 2·width²) in bins.

    On a line, the earth mover's distance is the area between the cumulative distributions.
    """
    cumulative = histograms.cumsum(axis=1) / histograms.sum(axis=1, keepdims=True)
    kernel = np.exp(-((cdist(cumulative, cumulative, "cityblock") / width) ** 2) / 2)
    signs = np.where(np.arange(len(kernel)) < first, 1 / first, -1 / (len(kernel) - first))
    return float(signs @ kernel @ signs)


def erdos_renyi(like: Sequence[Drawn], count: int, seed: int) -> list[Drawn]:
    """Each has the size and density of one of `like`, and nothing else of it."""
    generator, graphs = np.random.default_rng(seed), []
    for at in generator.integers(len(like), size=count).tolist():
        own = undirected(like[at])
        drawn = nx.fast_gnp_random_graph(len(own), nx.density(own), int(generator.integers(2**31)))
        graphs.append(Drawn(len(own), list(drawn.edges), []))
    return graphs


def undirected(graph: Drawn) -> nx.Graph:
    own = nx.empty_graph(graph.nodes)
    own.add_edges_from(graph.edges)
    return own
