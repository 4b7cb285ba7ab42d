"""Classifiers of nodes and of graphs, and their export."""

from itertools import pairwise
from pathlib import Path

import onnx
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from trine.graphs.spec import NETWORK
from trine_training.export import trace
from trine_training.graphs.groups import GroupSum, TracedSum, expand_sums
from trine_training.graphs.layers import LAYERS, LayerName


class NodeNetwork(nn.Module):
    def __init__(self, layer: LayerName, widths: list[int], dropout: float = 0.5) -> None:
        """widths: the features, each hidden layer's, and the classes."""
        super().__init__()
        self.layers = nn.ModuleList(LAYERS[layer](*pair) for pair in pairwise(widths))
        self.dropout = dropout

    def forward(self, x: Tensor, neighbours: GroupSum) -> Tensor:
        for index, layer in enumerate(self.layers):
            x = F.dropout(F.relu(x), self.dropout, self.training) if index else x
            x = layer(x, neighbours)
        return x


class PooledNetwork(nn.Module):
    """z = MLP(Σ_i h_i ‖ mean_i h_i). The sum counts substructures; the mean ignores size."""

    def __init__(self, layer: LayerName, widths: list[int], dropout: float = 0.2) -> None:
        super().__init__()
        *stack, classes = widths
        self.layers = nn.ModuleList(LAYERS[layer](*pair) for pair in pairwise(stack))
        self.head = nn.Sequential(
            nn.BatchNorm1d(2 * stack[-1]),
            nn.Linear(2 * stack[-1], stack[-1]),
            nn.ReLU(),
            nn.Dropout(dropout),
            nn.Linear(stack[-1], classes),
        )

    def forward(self, x: Tensor, neighbours: GroupSum, members: GroupSum) -> Tensor:
        for index, layer in enumerate(self.layers):
            update = F.relu(layer(x, neighbours))
            x = x + update if index else update
        total = members(x)
        logits: Tensor = self.head(torch.cat([total, total / members.sizes], dim=1))
        return logits


class _Served(nn.Module):
    """The network with plain tensors for inputs, and probabilities for its output."""

    def __init__(self, network: nn.Module, names: list[str]) -> None:
        super().__init__()
        self.network, self.names = network, names

    def forward(self, x: Tensor, *groups: Tensor) -> Tensor:
        sums = map(TracedSum, self.names, groups[::2], groups[1::2])
        return F.softmax(self.network(x, *sums), dim=1)


def save_network(folder: Path, network: NodeNetwork | PooledNetwork, features: int) -> None:
    counts = {"neighbours": 5} | ({"members": 3} if isinstance(network, PooledNetwork) else {})
    inputs, lengths = {"x": torch.zeros(5, features)}, ["neighbours"]
    for name, count in counts.items():
        inputs |= {f"{name}.sizes": torch.ones(count, 1), f"{name}.places": torch.arange(count)}
        lengths += [name, name]
    model = trace(_Served(network, list(counts)), inputs, lengths, "probabilities")
    expand_sums(model)
    onnx.save(model, folder / NETWORK)
