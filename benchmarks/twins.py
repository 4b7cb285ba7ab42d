"""Seeded, untrained networks for the bundled models' inputs, so both sides get the same weights.

None of them takes a different time for different weights.
"""

from pathlib import Path

import onnx
import torch
from pydantic import BaseModel

from trine.graphs.spec import STORED_GRAPH, GraphSpec
from trine.images.spec import ROW, ImageSpec
from trine.runtime.bundle import BUNDLED, Bundle, assembling, seal
from trine_training.graphs.networks import Design, Ensemble, build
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
