"""`trine train nodes` and `trine train graphs`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from trine.graphs.features import Features, is_sparse
from trine.graphs.network import GraphNetwork
from trine.graphs.spec import STORED_GRAPH, GraphSpec
from trine.graphs.stored import save_graph
from trine.graphs.structure import Graph, Groups, merged
from trine.runtime.bundle import Bundle
from trine.runtime.onnx_graph import Array
from trine.runtime.sessions import Runtime
from trine_training.export import Comparison, export
from trine_training.graphs.data import Labelled
from trine_training.graphs.groups import SparseSum
from trine_training.graphs.layers import LayerName
from trine_training.graphs.networks import NodeNetwork, PooledNetwork, save_network
from trine_training.graphs.node_tables import read_node_tables
from trine_training.graphs.tu import read_tu
from trine_training.loop import fit
from trine_training.options import Run
from trine_training.recipe import Recipe, Tuning, batch_indices, fingerprint

CPU = torch.device("cpu")
GRAPHS_IN_A_BATCH = 64


@dataclass(frozen=True, kw_only=True)
class NodesConfig:
    nodes: Path
    edges: Path
    target: str
    layer: LayerName = "gcn"
    width: int = 64
    layers: int = 2


@dataclass(frozen=True, kw_only=True)
class GraphsConfig:
    data: Path
    layer: LayerName = "gin"
    width: int = 64
    layers: int = 3


def logits_of(
    network: NodeNetwork | PooledNetwork, graphs: Sequence[Graph], device: torch.device
) -> Tensor:
    whole = merged(graphs)
    groups = [Groups.neighbourhoods(whole)]
    if isinstance(network, PooledNetwork):
        groups.append(Groups.consecutive([len(graph.x) for graph in graphs]))
    sums = (SparseSum(each, device) for each in groups)
    logits: Tensor = network(torch.from_numpy(whole.x).to(device), *sums)
    return logits


def _fingerprint(data: Labelled) -> str:
    whole = merged(data.graphs)
    return fingerprint(whole.x, whole.edges, data.classes, data.split.train)


class NodesRecipe(Recipe[NodeNetwork]):
    """Every step sees the whole graph, and the labels of the training nodes alone."""

    metric = "validation loss"
    tuning = Tuning(learning_rate=0.02, most_steps=400, validations=100, export_seconds=8)
    penalty = 5e-4  # an L2 term; with so few labels it does more than decoupled decay

    def __init__(self, network: NodeNetwork, graph: Graph, data: Labelled, run: Run) -> None:
        device = run.torch_device
        self.network, self.split = network.to(device), data.split
        self.x = torch.from_numpy(graph.x).to(device)
        self.neighbours = SparseSum(Groups.neighbourhoods(graph), device)
        self.classes = torch.from_numpy(data.classes).to(device)
        self.fingerprint = _fingerprint(data)
        # Dropping a few of many sparse features regularises; dropping one of five columns harms.
        sparse = is_sparse(graph.x)
        self.present = self.x.nonzero(as_tuple=True) if sparse else None
        self.dropped = self.x.clone() if sparse else self.x

    def loss(self, step: int) -> Tensor:
        if self.present is not None:  # zeros stay zeros, so only the rest need random numbers
            self.dropped[self.present] = F.dropout(self.x[self.present], 0.5)
        logits, rows = self.network(self.dropped, self.neighbours), self.split.train
        weights = (each.square().sum() for each in self.network.parameters() if each.ndim > 1)
        return F.cross_entropy(logits[rows], self.classes[rows]) + self.penalty / 2 * sum(weights)

    def validate(self, network: NodeNetwork) -> float:
        rows = self.split.validation
        return F.cross_entropy(network(self.x, self.neighbours)[rows], self.classes[rows]).item()


class GraphsRecipe(Recipe[PooledNetwork]):
    metric = "validation loss"

    def __init__(
        self, network: PooledNetwork, graphs: list[Graph], data: Labelled, run: Run
    ) -> None:
        self.device, self.seed = run.torch_device, run.seed
        self.network, self.graphs, self.data = network.to(self.device), graphs, data
        self.fingerprint = _fingerprint(data)
        self.tuning = Tuning(
            learning_rate=3e-3,
            most_steps=max(500, 60 * len(data.split.train) // GRAPHS_IN_A_BATCH),
            weight_decay=0.05,
            validations=50,
            export_seconds=8,
        )

    def loss(self, step: int) -> Tensor:
        train = self.data.split.train
        chosen = train[batch_indices(len(train), GRAPHS_IN_A_BATCH, self.seed, step)]
        return self._loss_on(self.network, chosen)

    def validate(self, network: PooledNetwork) -> float:
        return self._loss_on(network, self.data.split.validation).item()

    def _loss_on(self, network: PooledNetwork, chosen: Array) -> Tensor:
        logits = logits_of(network, [self.graphs[index] for index in chosen], self.device)
        return F.cross_entropy(logits, torch.from_numpy(self.data.classes[chosen]).to(self.device))


def train_nodes(config: NodesConfig, run: Run) -> Bundle:
    data, ids = read_node_tables(config.nodes, config.edges, config.target, run.seed)
    (raw,) = data.graphs
    features = Features.fit(data.columns, raw.x)  # unlabelled nodes' values are known too
    graph = Graph(features.scaled(raw.x), raw.edges)
    widths = [features.width, *[config.width] * (config.layers - 1), len(data.labels)]
    torch.manual_seed(run.seed)
    trained = fit(NodesRecipe(NodeNetwork(config.layer, widths), graph, data, run), run)

    def write(folder: Path) -> None:
        save_network(folder, trained.network, features.width)
        save_graph(folder / STORED_GRAPH, raw, ids)

    return export(
        run,
        task="node-classification",
        spec=GraphSpec(layer=config.layer, labels=data.labels, features=features),
        steps=trained.steps,
        write=write,
        compare=lambda folder, runtime: compare(folder, runtime, trained.network, [graph]),
        score=lambda bundle, runtime: score(bundle, runtime, [graph], data),
    )


def train_graphs(config: GraphsConfig, run: Run) -> Bundle:
    data = read_tu(config.data, run.seed)
    seen = merged([data.graphs[index] for index in data.split.train])
    features = Features.fit(data.columns, seen.x, data.categories)
    graphs = [Graph(features.scaled(graph.x), graph.edges) for graph in data.graphs]
    widths = [features.width, *[config.width] * config.layers, len(data.labels)]
    torch.manual_seed(run.seed)
    trained = fit(GraphsRecipe(PooledNetwork(config.layer, widths), graphs, data, run), run)
    return export(
        run,
        task="graph-classification",
        spec=GraphSpec(layer=config.layer, labels=data.labels, features=features),
        steps=trained.steps,
        write=lambda folder: save_network(folder, trained.network, features.width),
        compare=lambda folder, runtime: compare(folder, runtime, trained.network, graphs[:32]),
        score=lambda bundle, runtime: score(bundle, runtime, graphs, data),
    )


def compare(
    folder: Path, runtime: Runtime, network: NodeNetwork | PooledNetwork, graphs: list[Graph]
) -> Comparison:
    exported = np.concatenate(GraphNetwork(folder, runtime)(graphs))
    return exported, logits_of(network, graphs, CPU).softmax(dim=1).numpy()


def score(
    bundle: Bundle, runtime: Runtime, graphs: list[Graph], data: Labelled
) -> dict[str, float]:
    predicted = np.concatenate(GraphNetwork(bundle.folder, runtime)(graphs)).argmax(axis=1)
    right, split = predicted == data.classes, data.split
    commonest = np.bincount(data.classes[split.train]).argmax()
    return {
        "test_accuracy": right[split.test].mean(),
        "test_accuracy_of_majority_class": (data.classes[split.test] == commonest).mean(),
        "test_examples": len(split.test),
        "validation_accuracy": right[split.validation].mean(),
    }
