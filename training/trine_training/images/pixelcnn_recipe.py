"""`trine train pixelcnn`."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import Tensor

from trine.images.networks import PixelCnn
from trine.images.spec import ROW, ImageSpec
from trine.runtime.bundle import Bundle
from trine.runtime.sessions import Runtime
from trine_training.export import Comparison, export
from trine_training.images.data import Images, ImageSet, read_image_set
from trine_training.images.mixture import bits_per_dim
from trine_training.images.pixelcnn import PixelCNN
from trine_training.images.pixelcnn_graph import write_row
from trine_training.loop import fit
from trine_training.options import Run
from trine_training.recipe import Recipe, Tuning


@dataclass(frozen=True, kw_only=True)
class PixelCnnConfig:
    data: Path
    labels: list[str] | None = None
    channels: int = 64
    layers: int = 10


class PixelCnnRecipe(Recipe[PixelCNN]):
    metric = "validation bits/dim"

    def __init__(self, network: PixelCNN, images: ImageSet, run: Run) -> None:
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
            weight_decay=0.01,
            betas=(0.9, 0.99),
            average=0.999,
            half_precision=True,
            validations=20 if cuda else 5,
            export_seconds=min(90.0, max(3.0, run.seconds / 10)),
        )

    def loss(self, step: int) -> Tensor:
        return _bits(self.network, self.train.batch(self.batch_size, self.seed, step))

    def validate(self, network: PixelCNN) -> float:
        chunks = self.validation.chunks(self.batch_size)
        return sum(_bits(network, each).item() * len(each) for each in chunks) / len(
            self.validation
        )


def _bits(network: PixelCNN, images: Images) -> Tensor:
    return bits_per_dim(network(images.centred, images.labels), images.pixels[:, 0])


def train_pixelcnn(config: PixelCnnConfig, run: Run) -> Bundle:
    images = read_image_set(config.data, config.labels, run.seed)
    spec = images.spec("pixelcnn")
    torch.manual_seed(run.seed)
    trained = fit(PixelCnnRecipe(PixelCNN(spec, config.channels, config.layers), images, run), run)
    network = trained.network
    return export(
        run,
        task="image-generation",
        spec=spec,
        steps=trained.steps,
        write=lambda folder: onnx.save(write_row(network), folder / ROW),
        compare=lambda folder, runtime: compare(PixelCnn(folder, spec, runtime), network, images),
        score=lambda bundle, runtime: score(bundle, runtime, images.test, run),
    )


def compare(exported: PixelCnn, network: PixelCNN, images: ImageSet) -> Comparison:
    """The cached steps against the full pass, at every pixel."""
    some = images.validation[:3]
    cached = exported.mixtures(some.pixels[:, 0].numpy(), some.labels.numpy())
    return cached, network(some.centred, some.labels).numpy()


def score(bundle: Bundle, runtime: Runtime, test: Images, run: Run) -> dict[str, float]:
    """Bits/dim given the class, on as many test images as the time budget allows."""
    exported = PixelCnn(bundle.folder, bundle.spec(ImageSpec), runtime)

    def bits(images: Images) -> float:
        mixtures = exported.mixtures(images.pixels[:, 0].numpy(), images.labels.numpy())
        return bits_per_dim(torch.from_numpy(mixtures), images.pixels[:, 0]).item()

    values, counts = list[float](), list[int]()
    with ThreadPoolExecutor(runtime.workers) as pool:
        for turn in run.while_time_lasts(test.chunks(exported.batch * runtime.workers)):
            chunks = turn.chunks(exported.batch)
            values += pool.map(bits, chunks)
            counts += map(len, chunks)
    mean = float(np.average(values, weights=counts))
    return {"test_bits_per_dim": mean, "test_images": sum(counts)}
