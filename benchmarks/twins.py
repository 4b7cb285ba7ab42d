"""Seeded, untrained networks for the bundled models' inputs, so both sides get the same weights.

None of them takes a different time for different weights.
"""

from collections.abc import Callable
from pathlib import Path

import onnx
import torch
from pydantic import BaseModel

from benchmarks.pyg import Batch, degree
from benchmarks.pyg import nn as pyg
from trine.graphs.spec import STORED_GRAPH, GraphSpec
from trine.images.spec import ROW, ImageSpec
from trine.runtime.bundle import BUNDLED, Bundle, assembling, seal
from trine_training.graphs.layers import GAT, MPNN, Layer
from trine_training.graphs.networks import Design, Ensemble, Residual, build
from trine_training.graphs.tracing import save_network
from trine_training.images.gan import Generator
from trine_training.images.gan_recipe import GanConfig, save_generator
from trine_training.images.pixel_networks import PixelModel
from trine_training.images.row_graph import write_row

GIN = Design(layer="gin", depth=3, aggregation="sum")


def spec_of(name: str) -> BaseModel:
    return Bundle.read(BUNDLED / name).spec(ImageSpec if name.startswith("fashion") else GraphSpec)


def network(name: str) -> torch.nn.Module:
    torch.manual_seed(0)
    built = {
        "cora": lambda: build(Design(layer="gcn", plain=True), spec_of(name), pooled=False),
        "mutag": lambda: build(GIN, spec_of(name), pooled=True),
        "fashion-gan": lambda: Generator(spec_of(name), GanConfig.channels),
        "fashion-pixelcnn": lambda: PixelModel(spec_of(name)),
    }[name]()
    return built.eval().requires_grad_(False)


def write_twin(name: str, models: Path) -> None:
    """Under the bundled model's name, so that it is served in its place."""
    with assembling(models / name) as folder:
        if name == "fashion-pixelcnn":
            onnx.save(write_row(network(name)).proto, folder / ROW)
        elif name == "fashion-gan":
            save_generator(folder, network(name))
        else:
            save_network(folder, Ensemble([network(name)], [1.0]), spec_of(name))
        if name == "cora":
            (folder / STORED_GRAPH).write_bytes((BUNDLED / name / STORED_GRAPH).read_bytes())
        seal(folder, Bundle.read(BUNDLED / name).manifest.model_copy(update={"scores": {}}))


class Interaction(pyg.MessagePassing):
    """Trine's MPNN layer, with the same saving: linear maps run on nodes, and not on edges."""

    def __init__(self, ours: MPNN) -> None:
        super().__init__(aggr=ours.shape.aggregation)
        self.ours = ours

    def forward(self, h, edges):
        heard = self.propagate(edges, sent=self.ours.linear(h), own=self.ours.own(h))
        return self.ours.update(torch.cat([h, heard], dim=1)) + self.ours.bias

    def message(self, sent_j, own_i):
        return sent_j.add_(own_i).relu_()


def in_pyg(ours: Layer, *, normalise: bool = True) -> torch.nn.Module:
    """PyG's layer with the same parameters. Its edges must include self-loops."""
    if isinstance(ours, MPNN):
        return Interaction(ours)
    inputs, outputs, heads = ours.shape.inputs, ours.shape.outputs, ours.shape.heads
    if isinstance(ours, GAT):
        theirs = pyg.GATConv(inputs, outputs // heads, heads, add_self_loops=False)
        theirs.att_src.data = ours.of_source.view(1, heads, -1)
        theirs.att_dst.data = ours.of_target.view(1, heads, -1)
    else:
        theirs = pyg.GCNConv(inputs, outputs, add_self_loops=False, normalize=normalise)
    theirs.lin.weight, theirs.bias = ours.linear.weight, ours.bias
    return theirs


def gin_in_pyg(network: Residual) -> Callable[[Batch], torch.Tensor]:
    """The logits of a pooled GIN, through PyG's message passing and pooling."""
    layers = [pyg.GINConv(torch.nn.Identity(), train_eps=True) for _ in network.layers]
    for theirs, ours in zip(layers, network.layers, strict=True):
        theirs.eps = ours.epsilon
    pools = {"sum": pyg.global_add_pool, "mean": pyg.global_mean_pool, "max": pyg.global_max_pool}

    def logits(batch: Batch) -> torch.Tensor:
        counts = degree(batch.edge_index[1], batch.num_nodes) + 1
        h = network.stem(batch.x) + network.of_degree(counts.log()[:, None].expand(-1, 2))
        for theirs, ours, norm in zip(layers, network.layers, network.norms, strict=True):
            h = h + norm(ours.update(theirs(h, batch.edge_index)) + ours.bias).relu_()
        h = torch.cat([h, batch.x], dim=1)
        pooled = [pools[how](h, batch.batch, batch.num_graphs) for how in network.design.pooling]
        return network.head(torch.cat(pooled, dim=1))

    return logits
