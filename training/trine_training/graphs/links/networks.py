"""The co-learning graph autoencoder (after Wang et al. 2022), and a decoder of pairs.

With Â = I − L, a filter's response to L's eigenvalue λ ∈ [0, 2] is 1 − λ, which turns negative.
The two filters here stay positive, and so are completely low-pass and completely high-pass.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from trine.graphs.links.overlap import OVERLAPS
from trine.runtime.arrays import Array
from trine_training.graphs.passing import Batch, Passing
from trine_training.graphs.sparse import dropped


def low_pass(graph: Passing, h: Tensor) -> Tensor:
    """½(I + Â)·h, whose response is 1 − λ/2."""
    return (h + graph.smooth(h)) / 2


def high_pass(graph: Passing, h: Tensor) -> Tensor:
    """½(I − Â)·h, whose response is λ/2."""
    return (h - graph.smooth(h)) / 2


@dataclass(frozen=True, kw_only=True)
class LinkDesign:
    width: int = 128
    hops: int = 4
    dropout: float = 0.5
    completely_low_pass: bool = True  # or else Â, as in a plain graph autoencoder
    attributes: float = 1.0  # the weight of their reconstruction


class Encoder(nn.Module):
    """Z = unit((½(I + Â))^K·unit(X·S·W + b)). S is fixed, and weighs rare features up."""

    scales: Tensor

    def __init__(self, x: Array, design: LinkDesign) -> None:
        super().__init__()
        self.design, self.linear = design, nn.Linear(x.shape[1], design.width)
        nn.init.orthogonal_(self.linear.weight, (max(x.shape[1], design.width) / x.shape[1]) ** 0.5)
        nn.init.zeros_(self.linear.bias)
        present = np.maximum(np.count_nonzero(x, axis=0), 1)
        typical = np.sqrt(np.einsum("ij,ij->j", x, x) / present)
        scales = np.log1p(len(x) / present) / np.where(typical > 0, typical, np.inf)
        self.register_buffer("scales", torch.from_numpy(scales).float())

    def forward(self, graph: Batch) -> Tensor:
        x = dropped(graph.x, self.design.dropout, self.training)
        h = F.normalize(F.linear(x, self.linear.weight * self.scales, self.linear.bias))
        pairs = graph.neighbours
        for _ in range(self.design.hops):
            h = low_pass(pairs, h) if self.design.completely_low_pass else pairs.smooth(h)
        return F.normalize(h)


class InnerProduct(nn.Module):
    """logit = a·z_i·z_j + b."""

    def __init__(self) -> None:
        super().__init__()
        self.gain, self.shift = nn.Parameter(torch.tensor(2.0)), nn.Parameter(torch.tensor(0.3))

    def forward(self, first: Tensor, second: Tensor, overlaps: Tensor | None = None) -> Tensor:
        return self.gain.exp() * ((first * second).sum(1) - self.shift)


class Autoencoder(nn.Module):
    def __init__(self, x: Array, design: LinkDesign) -> None:
        super().__init__()
        self.encoder, self.structure = Encoder(x, design), InnerProduct()
        self.attributes = nn.Linear(design.width, x.shape[1], bias=False)

    def restored(self, graph: Batch, z: Tensor, rows: Tensor) -> Tensor:
        """Those rows of X̂ = ½(I − Â)·Z·V, which pushes each node away from its neighbours."""
        return torch.as_tensor(self.attributes(high_pass(graph.neighbours, z)[rows]))


class PairDecoder(nn.Module):
    """logit = f(z_i, z_j, e_ij): an MLP of z_i·z_j and the neighbourhoods' overlap e_ij."""

    def __init__(self, width: int = 32) -> None:
        super().__init__()
        self.direct = nn.Linear(OVERLAPS + 1, 1)
        self.deep = nn.Sequential(nn.Linear(OVERLAPS + 1, width), nn.SiLU(), nn.Linear(width, 1))

    def forward(self, first: Tensor, second: Tensor, overlaps: Tensor) -> Tensor:
        return self.of(torch.cat([(first * second).sum(1, keepdim=True), overlaps], dim=1))

    def of(self, measures: Tensor) -> Tensor:
        x = torch.cat([4 * measures[:, :1], measures[:, 1:]], dim=1) - 1  # all then spread alike
        return torch.as_tensor(self.direct(x) + self.deep(x))[:, 0]
