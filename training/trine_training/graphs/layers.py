"""Graph layers. j runs over N(i) ∪ {i}, ⊕ is the chosen aggregation, and e_ij an edge's values.

Each applies a linear map to h before anything else, so that h may be `SparseRows`.
"""

from dataclasses import dataclass, replace
from typing import ClassVar, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from trine_training.graphs.passing import Aggregation, Batch, Passing
from trine_training.graphs.sparse import dropped


@dataclass(frozen=True)
class Shape:
    inputs: int
    outputs: int
    edge_width: int = 0
    heads: int = 1  # of attention; `outputs` is split between them
    hops: int = 1  # of the layers that propagate several times
    aggregation: Aggregation = "sum"
    attention_dropout: float = 0.0


class Linear(nn.Linear):
    def __init__(self, inputs: int, outputs: int, *, bias: bool = False) -> None:
        super().__init__(inputs, outputs, bias)
        nn.init.xavier_uniform_(self.weight)
        if bias:
            nn.init.zeros_(self.bias)

    def __call__(self, h: Tensor) -> Tensor:
        return F.linear(h, self.weight, self.bias)


class Layer(nn.Module):
    uses_edge_values: ClassVar[bool] = False
    aggregates: ClassVar[bool] = False  # whether ⊕ is a choice

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape = shape
        self.bias = nn.Parameter(torch.zeros(shape.outputs))
        self.build(shape)

    def build(self, shape: Shape) -> None:
        self.linear = Linear(shape.inputs, shape.outputs)

    @property
    def reach(self) -> int | None:
        """The hops that a node's output depends on; None is the whole graph."""
        return self.shape.hops

    def step(self, h: Tensor, graph: Batch) -> tuple[Tensor, Batch]:
        """The nodes' next state, and the graph with the next state of its edges and its whole."""
        return self(h, graph) + self.bias, graph


class DeepSets(Layer):
    """h′_i = W·h_i. Pooled, that gives φ(⊕_i ψ(x_i)) (Zaheer et al. 2017)."""

    @property
    def reach(self) -> int:
        return 0

    def forward(self, h: Tensor, graph: Batch) -> Tensor:
        return self.linear(h)


class GCN(Layer):
    """H′ = Â·H·W (Kipf and Welling 2017)."""

    def forward(self, h: Tensor, graph: Batch) -> Tensor:
        return graph.neighbours.smooth(self.linear(h))


class SGC(Layer):
    """H′ = Â^K·H·W (Wu et al. 2019)."""

    def forward(self, h: Tensor, graph: Batch) -> Tensor:
        h = self.linear(h)
        for _ in range(self.shape.hops):
            h = graph.neighbours.smooth(h)
        return h


class APPNP(Layer):
    """Z ← (1 − α)·Â·Z + α·H·W, K times: personalised PageRank (Gasteiger et al. 2019)."""

    RETURN = 0.1  # α

    def forward(self, h: Tensor, graph: Batch) -> Tensor:
        scale = graph.neighbours.degrees.rsqrt()
        z = scale * self.linear(h)  # D̃^−½·Z, which needs one scaling for each hop and not two
        own, shares = self.RETURN * z, (1 - self.RETURN) * scale * scale
        for _ in range(self.shape.hops):
            z = torch.addcmul(own, shares, graph.neighbours.spread(z))
        return z / scale


class ChebNet(Layer):
    """H′ = Σ_{k ≤ K} T_k(L̂)·H·W_k, with L̂ = −D^−½·A·D^−½ (Defferrard et al. 2016).

    Clenshaw's recurrence sums the Chebyshev series: b_k = H·W_k + 2·L̂·b_{k+1} − b_{k+2}.
    """

    def build(self, shape: Shape) -> None:
        self.terms = nn.ModuleList(
            Linear(shape.inputs, shape.outputs) for _ in range(shape.hops + 1)
        )

    def forward(self, h: Tensor, graph: Batch) -> Tensor:
        degrees = graph.neighbours.degrees - 1  # A has no self-loops here
        scale = (degrees > 1e-6) * degrees.clamp(min=1e-6).rsqrt()
        b, before = self.terms[-1](h), 0.0
        for k in reversed(range(self.shape.hops)):
            moved = scale * (scale * b - graph.neighbours.spread(scale * b))
            b, before = self.terms[k](h) + (2 if k else 1) * moved - before, b
        return torch.as_tensor(b)


class SAGE(Layer):
    """h′_i = U·h_i + ⊕_j W·h_j (Hamilton et al. 2017)."""

    aggregates = True

    def build(self, shape: Shape) -> None:
        self.linear, self.own = (Linear(shape.inputs, shape.outputs) for _ in range(2))

    def forward(self, h: Tensor, graph: Batch) -> Tensor:
        return self.own(h) + graph.neighbours.aggregate(self.linear(h), self.shape.aggregation)


class MoNet(Layer):
    """h′_i = mean_j Σ_k exp(−½·‖(u_ij − μ_k) / σ_k‖²)·W_k·h_j (Monti et al. 2017).

    The pseudo-coordinates are u_ij = tanh(P·[d_i^−½, d_j^−½, e_ij]).
    """

    uses_edge_values = True
    KERNELS, COORDINATES = 3, 2

    def build(self, shape: Shape) -> None:
        self.linear = Linear(shape.inputs, self.KERNELS * shape.outputs)
        self.place = Linear(2 + shape.edge_width, self.COORDINATES, bias=True)
        self.means = nn.Parameter(torch.randn(self.KERNELS * self.COORDINATES) / 10)
        self.precisions = nn.Parameter(torch.ones(self.KERNELS * self.COORDINATES))  # 1 / σ

    def forward(self, h: Tensor, graph: Batch) -> Tensor:
        pairs, scale = graph.neighbours, graph.neighbours.sizes.rsqrt()
        given = [pairs.target(scale), pairs.source(scale), graph.edge_x]
        u = self.place(torch.cat([each for each in given if each is not None], dim=1)).tanh()
        gaps = (u.repeat(1, self.KERNELS) - self.means) * self.precisions
        kernels = (-_in_heads(gaps * gaps, self.KERNELS).sum(2, keepdim=True) / 2).exp()
        messages = _in_heads(pairs.source(self.linear(h)), self.KERNELS) * kernels
        return pairs.reduce(messages.sum(1), "mean")


def _in_heads(rows: Tensor, heads: int) -> Tensor:
    return rows.reshape(-1, heads, rows.shape[1] // heads)


class Attention(Layer):
    """h′_i = Σ_j softmax_j(s_ij)·v_ij in each head."""

    uses_edge_values = True

    def edge_map(self, outputs: int) -> Linear | None:
        return Linear(self.shape.edge_width, outputs) if self.shape.edge_width else None

    def attend(self, pairs: Passing, scores: Tensor, values: Tensor) -> Tensor:
        shares = dropped(pairs.softmax(scores), self.shape.attention_dropout, self.training)
        weighted = _in_heads(values, self.shape.heads) * shares.unsqueeze(2)
        return pairs.sum(weighted.reshape(-1, self.shape.outputs))

    def per_head(self, rows: Tensor) -> Tensor:
        return _in_heads(rows, self.shape.heads).sum(2)

    def attention_vector(self) -> nn.Parameter:
        heads, width = self.shape.heads, self.shape.outputs // self.shape.heads
        return nn.Parameter(nn.init.xavier_uniform_(torch.empty(heads, width)).reshape(1, -1))


def _with_edges(rows: Tensor, linear: Linear | None, graph: Batch) -> Tensor:
    """rows + C·e. It overwrites `rows`, since memory traffic is most of a message's cost."""
    if linear is None or graph.edge_x is None:
        return rows
    return rows.addmm_(graph.edge_x, linear.weight.t())


class GAT(Attention):
    """s_ij = LeakyReLU(a·W·h_i + b·W·h_j + c·e_ij), v_ij = W·h_j (Veličković et al. 2018)."""

    def build(self, shape: Shape) -> None:
        self.linear, self.edge = Linear(shape.inputs, shape.outputs), self.edge_map(shape.heads)
        self.of_target, self.of_source = self.attention_vector(), self.attention_vector()

    def forward(self, h: Tensor, graph: Batch) -> Tensor:
        pairs, h = graph.neighbours, self.linear(h)
        scores = pairs.target(self.per_head(h * self.of_target))
        scores = scores + pairs.source(self.per_head(h * self.of_source))
        scores = F.leaky_relu(_with_edges(scores, self.edge, graph), 0.2)
        return self.attend(pairs, scores, pairs.source(h))


class GATv2(Attention):
    """s_ij = a·LeakyReLU(U·h_i + W·h_j + C·e_ij), v_ij = W·h_j (Brody et al. 2022)."""

    def build(self, shape: Shape) -> None:
        self.linear, self.own = (Linear(shape.inputs, shape.outputs) for _ in range(2))
        self.edge, self.vector = self.edge_map(shape.outputs), self.attention_vector()

    def forward(self, h: Tensor, graph: Batch) -> Tensor:
        pairs = graph.neighbours
        values = pairs.source(self.linear(h))
        hidden = F.leaky_relu(
            _with_edges(pairs.target(self.own(h)) + values, self.edge, graph), 0.2
        )
        return self.attend(pairs, self.per_head(hidden * self.vector), values)


class Transformer(Attention):
    """s_ij = Q·h_i · (K·h_j + C·e_ij) / √d, v_ij = V·h_j + C·e_ij, masked by the graph.

    U·h_i is added, as a Transformer's residual connection is (Shi et al. 2021).
    """

    def build(self, shape: Shape) -> None:
        maps = (Linear(shape.inputs, shape.outputs) for _ in range(4))
        self.query, self.key, self.value, self.own = maps
        self.edge = self.edge_map(shape.outputs)

    def forward(self, h: Tensor, graph: Batch) -> Tensor:
        pairs, width = graph.neighbours, self.shape.outputs // self.shape.heads
        keys = _with_edges(pairs.source(self.key(h)), self.edge, graph)
        values = _with_edges(pairs.source(self.value(h)), self.edge, graph)
        scores = self.per_head(pairs.target(self.query(h) * width**-0.5) * keys)
        return self.own(h) + self.attend(pairs, scores, values)


def _update(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Linear(inputs, outputs, bias=False),
        nn.BatchNorm1d(outputs),
        nn.ReLU(inplace=True),
        nn.Linear(outputs, outputs, bias=False),
    )


class GIN(Layer):
    """h′_i = MLP(ε·h_i + ⊕_j h_j) (Xu et al. 2019).

    With edge values, the messages are ReLU(h_j + C·e_ij) (Hu et al. 2020).
    """

    uses_edge_values = aggregates = True

    def build(self, shape: Shape) -> None:
        self.epsilon = nn.Parameter(torch.zeros(1))
        self.edge = Linear(shape.edge_width, shape.inputs) if shape.edge_width else None
        self.update = _update(shape.inputs, shape.outputs)

    def forward(self, h: Tensor, graph: Batch) -> Tensor:
        pairs, how = graph.neighbours, self.shape.aggregation
        if self.edge is None:
            return torch.as_tensor(self.update(pairs.aggregate_with_own(h, how, self.epsilon)))
        heard = pairs.reduce(_with_edges(pairs.source(h), self.edge, graph).relu_(), how)
        return torch.as_tensor(self.update(torch.addcmul(heard, self.epsilon, h)))


class MPNN(Layer):
    """m_ij = ReLU(U·h_i + W·h_j + C·e_ij), h′_i = MLP([h_i, ⊕_j m_ij]).

    An Interaction Network (Battaglia et al. 2016). The message's second linear map would commute
    with a sum, so the update has it, once for each node and not for each edge.
    """

    uses_edge_values = aggregates = True

    def build(self, shape: Shape) -> None:
        self.linear = Linear(shape.inputs, shape.outputs)
        self.own = Linear(shape.inputs, shape.outputs, bias=True)
        self.edge = Linear(shape.edge_width, shape.outputs) if shape.edge_width else None
        self.update = _update(shape.inputs + shape.outputs, shape.outputs)

    def messages(self, h: Tensor, own: Tensor, graph: Batch) -> Tensor:
        both = graph.neighbours.source(self.linear(h)).add_(graph.neighbours.target(own))
        return _with_edges(both, self.edge, graph).relu_()

    def forward(self, h: Tensor, graph: Batch) -> Tensor:
        heard = graph.neighbours.reduce(
            self.messages(h, self.own(h), graph), self.shape.aggregation
        )
        return torch.as_tensor(self.update(torch.cat([h, heard], dim=1)))


class GraphNet(MPNN):
    """Edges, nodes and the whole graph, u, each have a state (Battaglia et al. 2018).

    e′_ij = φ(e_ij, h_i, h_j, u), h′_i = φ(h_i, ⊕_j e′_ij, u), u′ = φ(u, mean h′, mean e′).
    """

    def build(self, shape: Shape) -> None:
        width = shape.outputs  # of all three states
        super().build(replace(shape, edge_width=width))
        self.context, self.whole = Linear(width, width), Linear(3 * width, width, bias=True)
        self.update = _update(3 * width, width)

    @property
    def reach(self) -> None:
        return None

    def step(self, h: Tensor, graph: Batch) -> tuple[Tensor, Batch]:
        assert graph.graph_x is not None
        pairs, members = graph.neighbours, graph.members
        u = graph.graph_x.index_select(0, graph.graph_of)
        edges = self.messages(h, self.own(h) + self.context(u), graph)
        total = pairs.sum(edges)
        how = self.shape.aggregation
        heard = total if how == "sum" else pairs.reduce(edges, how)
        h = self.update(torch.cat([h, heard, u], dim=1)) + self.bias
        means = [members.aggregate(h, "mean"), members.spread(total) / members.spread(pairs.sizes)]
        whole = self.whole(torch.cat([graph.graph_x, *means], dim=1)).tanh()
        return h, replace(graph, edge_x=edges, graph_x=whole)


LayerName = Literal[
    "gcn", "chebnet", "sgc", "appnp", "sage", "monet", "gat", "gatv2", "transformer", "mpnn",
    "graphnet", "gin", "deepsets",
]  # fmt: skip
LAYERS: dict[str, type[Layer]] = {
    kind.__name__.lower(): kind
    for kind in (
        *(GCN, ChebNet, SGC, APPNP, SAGE),
        *(MoNet, GAT, GATv2, Transformer),
        *(MPNN, GraphNet, GIN, DeepSets),
    )
}
