"""Seeded, untrained networks of the bundled models' shapes, so both sides get the same weights.

None of them takes a different time for different weights.
"""

from pathlib import Path

import onnx
import torch
from pydantic import BaseModel

from trine.graphs.spec import STORED_GRAPH, GraphSpec
from trine.images.spec import ROW, ImageSpec
from trine.runtime.bundle import BUNDLED, Bundle, assembling, seal
from trine_training.graphs.networks import NodeNetwork, PooledNetwork, save_network
from trine_training.images.gan import Generator
from trine_training.images.gan_recipe import GanConfig, save_generator
from trine_training.images.pixelcnn import PixelCNN
from trine_training.images.pixelcnn_graph import write_row


def spec_of(name: str) -> BaseModel:
    return Bundle.read(BUNDLED / name).spec(ImageSpec if name.startswith("fashion") else GraphSpec)


def network(name: str) -> torch.nn.Module:
    torch.manual_seed(0)
    built = {
        "cora": lambda: NodeNetwork("gcn", [1433, 64, 7]),
        "mutag": lambda: PooledNetwork("gin", [7, 64, 64, 64, 2]),
        "fashion-gan": lambda: Generator(spec_of(name), GanConfig.channels),
        "fashion-pixelcnn": lambda: PixelCNN(spec_of(name)),
    }[name]()
    return built.eval().requires_grad_(False)


def write_twin(name: str, models: Path) -> None:
    """Under the bundled model's name, so that it is served in its place."""
    with assembling(models / name) as folder:
        if name == "fashion-pixelcnn":
            onnx.save(write_row(network(name)), folder / ROW)
        elif name == "fashion-gan":
            save_generator(folder, network(name))
        else:
            save_network(folder, network(name), spec_of(name).features.width)
        if name == "cora":
            (folder / STORED_GRAPH).write_bytes((BUNDLED / name / STORED_GRAPH).read_bytes())
        seal(folder, Bundle.read(BUNDLED / name).manifest.model_copy(update={"scores": {}}))
