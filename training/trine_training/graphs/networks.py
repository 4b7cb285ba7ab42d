"""Networks of layers. Each maps a `Batch` to logits, or to a standardised value."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from trine.graphs.inputs import COLOUR_ROUNDS
from trine.graphs.spec import GraphSpec
from trine_training.graphs.layers import LAYERS, Attention, DeepSets, GraphNet, Layer, Linear, Shape
from trine_training.graphs.passing import Aggregation, Batch
from trine_training.graphs.sparse import dropped

FINGERPRINT = "fingerprint"


@dataclass(frozen=True, kw_only=True)
class Design:
    """A network, and how to train it."""

    layer: str
    width: int = 64
    depth: int = 2
    hops: int = 1
    heads: int = 4
    aggregation: Aggregation = "mean"
    pooling: tuple[Aggregation, ...] = ("sum", "mean")
    plain: bool = False  # as the citation papers have it: layers alone, with no stem or norm
    recurrent: bool = False
    dropout: float = 0.1
    input_dropout: float = 0.0
    attention_dropout: float = 0.0
    learning_rate: float = 0.005
    weight_decay: float = 0.05  # decoupled, as in AdamW
    penalty: float = 0.0  # an L2 term; with few labels it does more than decoupled decay
    consistency: float = 0.0  # the weight of agreement between two noisy passes, on every node
    epochs: int = 300

    @property
    def name(self) -> str:
        traits = [self.layer, "plain" * self.plain, "consistent" * bool(self.consistency)]
        traits += [self.aggregation] * (self.layer in LAYERS and LAYERS[self.layer].aggregates)
        traits += [f"{self.depth}×{self.width}", f"{self.hops} hops" * (self.hops > 1)]
        return " ".join(filter(None, traits))

    def shape(self, inputs: int, outputs: int, spec: GraphSpec) -> Shape:
        heads = self.heads if outputs % self.heads == 0 else 1
        options = heads, self.hops, self.aggregation, self.attention_dropout
        return Shape(inputs, outputs, spec.edge_width, *options)


class Network(nn.Module):
    def __init__(self, design: Design) -> None:
        super().__init__()
        self.design = design
        self.steps: list[Layer] = []  # in the order in which they run

    @property
    def reach(self) -> int | None:
        reaches = [layer.reach for layer in self.steps]
        return None if None in reaches else sum(filter(None, reaches))

    def drop(self, h: Tensor, *, first: bool = False) -> Tensor:
        return dropped(
            h, self.design.input_dropout if first else self.design.dropout, self.training
        )


class Plain(Network):
    def __init__(self, design: Design, spec: GraphSpec, outputs: int) -> None:
        super().__init__(design)
        *hidden, last = pairwise([spec.node_width, *[design.width] * (design.depth - 1), outputs])
        kind = LAYERS[design.layer]
        inner = DeepSets if design.layer == "appnp" else kind  # it predicts, then propagates
        self.steps = [inner(design.shape(*pair, spec)) for pair in hidden]
        self.steps.append(kind(replace(design.shape(*last, spec), heads=1)))
        self.layers = nn.ModuleList(self.steps)
        self.activation = F.elu if issubclass(kind, Attention) else F.relu

    def forward(self, graph: Batch) -> Tensor:
        h = self.drop(graph.x, first=True)
        for index, layer in enumerate(self.steps):
            h, graph = layer.step(self.drop(self.activation(h)) if index else h, graph)
        return h


class Residual(Network):
    """h ← h + ReLU(norm(layer(h))), between a linear stem and a head for nodes or for graphs."""

    def __init__(self, design: Design, spec: GraphSpec, outputs: int, *, pooled: bool) -> None:
        super().__init__(design)
        kind, width = LAYERS[design.layer], design.width
        self.stem = Linear(spec.node_width, width, bias=True)
        # Means and attention hide how many neighbours a node has.
        self.of_degree = None if kind is DeepSets else Linear(2, width)
        shape = design.shape(width, width, spec)
        self.layers = nn.ModuleList(
            kind(shape) for _ in range(1 if design.recurrent else design.depth)
        )
        layers = [layer for layer in self.layers if isinstance(layer, Layer)]
        self.steps = layers * design.depth if design.recurrent else layers
        if design.recurrent:  # running statistics would mix those of all steps
            _use_layer_norms(self.layers)
        norm = nn.BatchNorm1d if pooled and not design.recurrent else nn.LayerNorm
        self.norms = nn.ModuleList(norm(width) for _ in self.steps)
        self.states = _States(spec, width) if kind is GraphNet else None
        whole = width if self.states else spec.graph_width
        pooled_width = len(design.pooling) * (width + spec.node_width) + whole
        self.head = _head(pooled_width, design, outputs) if pooled else nn.Linear(width, outputs)
        self.pooled = pooled

    def forward(self, graph: Batch) -> Tensor:
        h = self.stem(self.drop(graph.x, first=True))
        if self.of_degree is not None:
            pairs = graph.neighbours
            h = h + self.of_degree(torch.cat([pairs.sizes, pairs.degrees], dim=1).log())
        if self.states:
            graph = self.states(graph)
        for layer, norm in zip(self.steps, self.norms, strict=True):
            update, graph = layer.step(h, graph)
            update = norm(update).relu_()
            h = h + (update if self.pooled else self.drop(update))
        if self.pooled:
            h = _pooled(torch.cat([h, graph.x], dim=1), graph, self.design.pooling)
        return torch.as_tensor(self.head(h))


class _States(nn.Module):
    """A GraphNet's first states of the edges and of the whole."""

    def __init__(self, spec: GraphSpec, width: int) -> None:
        super().__init__()
        self.edges = Linear(spec.edge_width, width) if spec.edge_width else None
        self.whole = Linear(spec.graph_width or 1, width)

    def forward(self, graph: Batch) -> Batch:
        edge_x = self.edges(graph.edge_x) if self.edges and graph.edge_x is not None else None
        given = torch.ones_like(graph.members.sizes) if graph.graph_x is None else graph.graph_x
        return replace(graph, edge_x=edge_x, graph_x=self.whole(given))


class Fingerprint(Network):
    """z = MLP(Σ_i Σ_r E[colour of node i after r rounds]): a learned fingerprint of a graph.

    It has the features of the Weisfeiler-Lehman kernel (Shervashidze et al. 2011).
    """

    BUCKETS = 2**15 - 19  # a prime

    def __init__(self, design: Design, spec: GraphSpec, outputs: int) -> None:
        super().__init__(design)
        self.rounds = min(design.depth, COLOUR_ROUNDS) + 1
        self.embedding = nn.Parameter(torch.zeros(self.BUCKETS, design.width))
        pooled_width = len(design.pooling) * (design.width + spec.node_width) + spec.graph_width
        self.head = _head(pooled_width, replace(design, width=64), outputs)

    def forward(self, graph: Batch) -> Tensor:
        assert graph.colours is not None
        buckets = (graph.colours[:, : self.rounds] % self.BUCKETS).reshape(-1)
        vectors = self.drop(self.embedding.index_select(0, buckets), first=True)
        h = vectors.reshape(-1, self.rounds, self.design.width).sum(1)
        pooled = _pooled(torch.cat([h, graph.x], dim=1), graph, self.design.pooling)
        return torch.as_tensor(self.head(pooled))


def _pooled(h: Tensor, graph: Batch, pooling: Sequence[Aggregation]) -> Tensor:
    """The sum counts substructures, the mean ignores size, and the maximum finds the rare."""
    members = graph.members
    total = members.spread(h)
    parts = [
        members.aggregate(h, how)
        if how == "max"
        else total / members.sizes
        if how == "mean"
        else total
        for how in pooling
    ]
    return torch.cat(parts if graph.graph_x is None else [*parts, graph.graph_x], dim=1)


def _head(inputs: int, design: Design, outputs: int) -> nn.Module:
    return nn.Sequential(
        nn.BatchNorm1d(inputs, eps=0.05),  # a feature that few graphs have is not blown up
        nn.Dropout(design.dropout),
        nn.Linear(inputs, 2 * design.width),
        nn.ReLU(),
        nn.Dropout(design.dropout),
        nn.Linear(2 * design.width, outputs),
    )


def _use_layer_norms(layers: nn.Module) -> None:
    for name, module in list(layers.named_modules()):
        if isinstance(module, nn.BatchNorm1d):
            layers.set_submodule(name, nn.LayerNorm(module.num_features))


def build(design: Design, spec: GraphSpec, *, pooled: bool) -> Network:
    outputs = len(spec.labels) or 1
    if design.layer == FINGERPRINT:
        return Fingerprint(design, spec, outputs)
    if design.plain:
        return Plain(design, spec, outputs)
    return Residual(design, spec, outputs, pooled=pooled)


class Ensemble(nn.Module):
    """What is exported: Σ_k gain_k·z_k + shift as a value, or its softmax."""

    def __init__(
        self, members: Sequence[Network], gains: Sequence[float], shift: float | None = None
    ) -> None:
        super().__init__()
        self.members, self.gains, self.shift = nn.ModuleList(members), gains, shift

    def forward(self, graph: Batch) -> Tensor:
        first, *rest = (
            gain * each(graph) for gain, each in zip(self.gains, self.members, strict=True)
        )
        z: Tensor = sum(rest, first)
        return z.softmax(1) if self.shift is None else z + self.shift
