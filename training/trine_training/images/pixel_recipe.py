"""`trine train pixelcnn` and `trine train pixelrnn`."""

import copy
import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import onnx
import torch
from torch import Tensor

from trine.images.anomaly import Norms, squared_distances
from trine.images.mixture import COMPONENTS, log_probability
from trine.images.networks import Draw, PixelNetwork
from trine.images.spec import NORMS, ROW, ImageSpec
from trine.runtime.arrays import Array
from trine.runtime.bundle import Bundle
from trine.runtime.sessions import Runtime
from trine_training.export import Comparison, export
from trine_training.images.data import Images, ImageSet, Source, read_image_set
from trine_training.images.pixel_networks import PixelModel
from trine_training.images.progress import PREVIEWS, ImageRecipe
from trine_training.images.row_graph import write_row
from trine_training.loop import fit
from trine_training.options import Run
from trine_training.recipe import Tuning

MOST_PROTOTYPES = 256
IMAGES_IN_A_PROTOTYPE = 20  # on average; a mean of fewer would give single images away


@dataclass(frozen=True)
class PixelConfig:
    source: Source
    network: Literal["pixelcnn", "pixelrnn"]
    channels: int
    layers: int


class PixelRecipe(ImageRecipe[PixelModel]):
    metric = "validation bits/dim"

    def __init__(self, network: PixelModel, images: ImageSet, run: Run) -> None:
        device = run.torch_device
        cuda = device.type == "cuda"
        self.network, self.seed = network.to(device), run.seed
        self.batch_size = 128 if cuda else 16
        self.train = images.train.to(device)
        self.validation = images.validation[: 2000 if cuda else 64].to(device)
        self.fingerprint = images.fingerprint
        self.tuning = Tuning(
            learning_rate=3e-3,
            most_steps=max(2000, 100 * len(self.train) // self.batch_size),
            optimizer="adamw" if network.recurrent else "muon",
            weight_decay=0.01,
            betas=(0.9, 0.99),
            average=0.999,
            half_precision=True,
            validations=20 if cuda else 5,
            export_seconds=min(90.0, max(6.0, run.seconds / 8)),
        )

    def loss(self, step: int) -> Tensor:
        return _bits(self.network, self.train.batch(self.batch_size, self.seed, step))

    def validate(self, network: PixelModel) -> float:
        chunks = self.validation.chunks(self.batch_size)
        total = sum(_bits(network, each).item() * len(each) for each in chunks)
        return total / len(self.validation)

    def previews(self, network: PixelModel) -> list[Array]:
        spec, row = network.spec, write_row(copy.deepcopy(network).cpu())
        draws = [Draw(0, place, place % len(spec.labels)) for place in range(PREVIEWS)]
        return [each.pixels for each in PixelNetwork(row, spec, Runtime())(draws)]


def _bits(network: PixelModel, images: Images) -> Tensor:
    levels = images.pixels.permute(0, 2, 3, 1).float()
    nats = -log_probability(torch, network(images.centred, images.labels), levels)
    return torch.as_tensor(nats.mean() / math.log(2) / levels.shape[-1])


def train_pixels(config: PixelConfig, run: Run) -> Bundle:
    images = read_image_set(config.source, run.seed)
    spec = images.spec(config.network)
    torch.manual_seed(run.seed)
    trained = fit(PixelRecipe(PixelModel(spec, config.channels, config.layers), images, run), run)

    def write(folder: Path) -> None:
        onnx.save(write_row(trained.network).proto, folder / ROW)
        write_norms(folder, spec, images, run)

    return export(
        run,
        task="image-generation",
        spec=spec,
        steps=trained.steps,
        write=write,
        compare=lambda folder, runtime: compare(folder, runtime, trained.network, images.train[:3]),
        score=lambda bundle, runtime: score(bundle, runtime, images.test, run),
    )


def compare(folder: Path, runtime: Runtime, network: PixelModel, some: Images) -> Comparison:
    """The cached steps against the full pass, at every pixel."""
    spec = network.spec
    noise = np.zeros((len(some), spec.height, spec.width, COMPONENTS + spec.channels))
    exported = PixelNetwork(folder / ROW, spec, runtime)
    _, cached = exported.run(some.labels.numpy(), np.stack(some.arrays), noise)
    return cached, network(some.centred, some.labels).numpy()


def _exported_bits(
    folder: Path, spec: ImageSpec, runtime: Runtime, images: Images, run: Run, spare: float = 0
) -> tuple[Array, Array]:
    """As many of the images as leave `spare` seconds, and each pixel's bits given the class."""
    exported, bits = PixelNetwork(folder / ROW, spec, runtime), list[Array | None]()

    def draws(some: Images) -> list[Draw]:
        return [
            Draw(0, 0, label, known=x)
            for x, label in zip(some.arrays, some.labels.tolist(), strict=True)
        ]

    with ThreadPoolExecutor(runtime.workers) as pool:
        for turn in run.while_time_lasts(images.chunks(exported.batch * runtime.workers), spare):
            batches = pool.map(exported, map(draws, turn.chunks(exported.batch)))
            bits += [each.bits for batch in batches for each in batch]
    return np.stack(images[: len(bits)].arrays), np.array(bits)


def write_norms(folder: Path, spec: ImageSpec, images: ImageSet, run: Run) -> None:
    prototypes = _cluster_means(np.stack(images.train[:10_000].arrays))
    spare = 0 if run.steps else run.seconds_left / 2
    held_out = _exported_bits(folder, spec, Runtime.choose("cpu"), images.validation, run, spare)
    Norms.fit(*held_out, prototypes).save(folder / NORMS)


def _cluster_means(images: Array) -> Array:
    """k-means. Clusters of very few images are left out."""
    count = int(np.clip(len(images) // IMAGES_IN_A_PROTOTYPE, 1, MOST_PROTOTYPES))
    means = images[:: len(images) // count][:count]
    for _ in range(5):
        nearest = squared_distances(images, means).argmin(axis=1)
        clusters = np.flatnonzero(np.bincount(nearest) >= 5)
        means = np.stack([images[nearest == each].mean(axis=0) for each in clusters])
    return np.asarray(means.round(), np.uint8)


def score(bundle: Bundle, runtime: Runtime, test: Images, run: Run) -> dict[str, float]:
    images, bits = _exported_bits(bundle.folder, bundle.spec(ImageSpec), runtime, test, run)
    anomalies = Norms.load(bundle.folder / NORMS).scores(images, bits)
    return {
        "test_bits_per_dim": float(bits.mean()),
        "test_false_alarms": float((anomalies > 1).mean()),
        "test_images": len(images),
    }
