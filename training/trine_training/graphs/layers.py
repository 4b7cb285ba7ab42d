"""Graph layers. `neighbours` sums over N(i) ∪ {i}, so its sizes are the degrees plus one."""

from collections.abc import Callable
from typing import Literal

import torch
from torch import Tensor, nn

from trine_training.graphs.groups import GroupSum


class GCN(nn.Module):
    """H′ = D̃^−½ · (A + I) · D̃^−½ · H·W + b (Kipf and Welling 2017)."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.linear = nn.Linear(inputs, outputs, bias=False)
        self.bias = nn.Parameter(torch.zeros(outputs))
        nn.init.xavier_uniform_(self.linear.weight)

    def forward(self, h: Tensor, neighbours: GroupSum) -> Tensor:
        scale = neighbours.sizes.rsqrt()
        return scale * neighbours(scale * self.linear(h)) + self.bias


class GIN(nn.Module):
    """h′_i = MLP((1 + ε)·h_i + Σ_{j ∈ N(i)} h_j) (Xu et al. 2019)."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        hidden = max(outputs, 32)
        self.epsilon = nn.Parameter(torch.zeros(1))
        self.linear = nn.Linear(inputs, hidden, bias=False)
        self.rest = nn.Sequential(nn.BatchNorm1d(hidden), nn.ReLU(), nn.Linear(hidden, outputs))

    def forward(self, h: Tensor, neighbours: GroupSum) -> Tensor:
        h = self.linear(h)  # it commutes with the sum, and narrows wide inputs first
        updated: Tensor = self.rest(neighbours(h) + self.epsilon * h)
        return updated


LayerName = Literal["gcn", "gin"]
LAYERS: dict[LayerName, Callable[[int, int], nn.Module]] = {"gcn": GCN, "gin": GIN}
