"""`trine train image-classifier`."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from trine.errors import InvalidInput
from trine.images.networks import Classifier
from trine.images.spec import CLASSIFIER, ImageSpec, NetworkName
from trine.runtime.arrays import Array
from trine.runtime.bundle import Bundle
from trine.runtime.scores import measure
from trine.runtime.sessions import Runtime
from trine_training.calibration import calibrated_loss, sharpness
from trine_training.export import Comparison, export, trace
from trine_training.images.data import Images, ImageSet, Source, read_image_set
from trine_training.images.equivariant import ImageNetwork
from trine_training.images.progress import ImageRecipe
from trine_training.loop import Trained, fit
from trine_training.options import Run
from trine_training.recipe import Tuning

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class ClassifierConfig:
    source: Source
    rotations: bool | None = None  # None trains both, and lets validation choose
    channels: int = 12


class ClassifierRecipe(ImageRecipe[ImageNetwork]):
    metric = "validation loss"

    def __init__(self, spec: ImageSpec, channels: int, images: ImageSet, run: Run) -> None:
        device = run.torch_device
        torch.manual_seed(run.seed)
        self.network, self.seed = ImageNetwork(spec, channels).to(device), run.seed
        self.batch_size = 128 if device.type == "cuda" else 64
        self.train, self.validation = images.train.to(device), images.validation.to(device)
        self.fingerprint = images.fingerprint
        self.tuning = Tuning(
            learning_rate=6e-3,
            most_steps=max(400, 40 * len(self.train) // self.batch_size),
            weight_decay=0.05,
            half_precision=True,
            validations=5,
            export_seconds=0,  # the command holds them back
        )

    def loss(self, step: int) -> Tensor:
        batch = self.train.batch(self.batch_size, self.seed, step)
        logits = self.network(_shifted(batch.centred))
        return F.cross_entropy(logits, batch.labels, label_smoothing=0.05)

    def validate(self, network: ImageNetwork) -> float:
        return calibrated_loss(*_logits(network, self.validation))

    def previews(self, network: ImageNetwork) -> list[Array]:
        return []


def _shifted(images: Tensor) -> Tensor:
    """By up to a fourteenth of the side, which changes no image's class."""
    side = images.shape[-1]
    reach = max(1, side // 14)
    top, left = torch.randint(2 * reach + 1, (2,)).tolist()
    return F.pad(images, [reach] * 4, "replicate")[..., top : top + side, left : left + side]


@torch.no_grad()
def _logits(network: ImageNetwork, images: Images) -> tuple[Array, Array]:
    logits = torch.cat([network(each.centred) for each in images.chunks(100)])
    return logits.cpu().numpy(), images.labels.cpu().numpy()


def train_classifier(config: ClassifierConfig, run: Run) -> Bundle:
    images = read_image_set(config.source, run.seed, square=True)
    if len(images.labels) < 2:
        raise InvalidInput("a classifier needs a subfolder for each of two classes or more")
    kinds: list[NetworkName] = ["cnn", "p4"]
    kinds = kinds if config.rotations is None else [kinds[config.rotations]]
    reserve = min(6 + len(images.test) / 1000, run.seconds / 3)
    results: dict[NetworkName, Trained[ImageNetwork]] = {}
    for kind in kinds:
        share = 1 if kind == kinds[-1] else 0.3  # a plain CNN's step costs under half as much
        out = run.checkpoint.with_suffix(f".{kind}") if kinds[1:] else run.out
        own = replace(run.lasting(share * (run.seconds_left - reserve)), out=out)
        results[kind] = fit(ClassifierRecipe(images.spec(kind), config.channels, images, own), own)
        log.info("%s: validation loss %.3f.", kind, results[kind].loss)
    kind = min(results, key=lambda each: results[each].loss)
    log.info("Chose the %s.", "p4 network, which ignores quarter turns" if kind == "p4" else "CNN")
    network = results[kind].network
    network.get_buffer("sharpness").fill_(sharpness(*_logits(network, images.validation)))
    model = nn.Sequential(network, nn.Softmax(dim=1)).eval()

    def write(folder: Path) -> None:
        example = {"images": images.validation[:2].centred}
        onnx.save(trace(model, example, ["count"], "probabilities"), folder / CLASSIFIER)

    def compare(folder: Path, runtime: Runtime) -> Comparison:
        some = images.train[:5]
        return np.stack(Classifier(folder, runtime)(some.arrays)), model(some.centred).numpy()

    def score(bundle: Bundle, runtime: Runtime) -> dict[str, float]:
        exported, test = Classifier(bundle.folder, runtime), images.test
        rows = np.concatenate([exported(each.arrays) for each in test.chunks(exported.batch)])
        scores = measure(rows, test.labels.numpy(), numeric=False)
        return {f"test_{name}": scores[name] for name in scores} | {"test_images": len(test)}

    return export(
        run,
        task="image-classification",
        spec=images.spec(kind),
        steps=results[kind].steps,
        write=write,
        compare=compare,
        score=score,
    )
