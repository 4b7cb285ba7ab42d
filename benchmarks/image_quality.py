"""Likelihoods and anomaly scores over HTTP, and the recipes on two forms of MNIST."""

import math
import struct
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.harness import find, trine
from trine.images import png
from trine.runtime.scores import auc
from trine_training.images.classifier_recipe import ClassifierConfig, train_classifier
from trine_training.images.data import Images, Source, read_image_set
from trine_training.images.pixel_recipe import PixelConfig, train_pixels
from trine_training.options import Run

SCORED = 300  # of each kind, without a label


def image_set(data: Path, name: str):
    return read_image_set(Source(find(data, name)), seed=0)


def write_idx(folder: Path, prefix: str, pixels: np.ndarray, labels: np.ndarray) -> None:
    folder.mkdir(exist_ok=True)
    for name, values in (("images-idx3", pixels), ("labels-idx1", labels)):
        header = struct.pack(f">{values.ndim + 1}I", 0x800 + values.ndim, *values.shape)
        (folder / f"{prefix}-{name}-ubyte").write_bytes(header + values.astype("B").tobytes())


def write_rotated(data: Path, folder: Path) -> None:
    """Each digit turned by a uniform angle. 10,000 train, once a tenth has gone to validation."""
    digits, generator = image_set(data, "mnist"), np.random.default_rng(0)
    for prefix, part in (("train", digits.train[:11_111]), ("t10k", digits.test)):
        turned = [
            Image.fromarray(each[..., 0]).rotate(generator.uniform(0, 360), Image.BILINEAR)
            for each in part.arrays
        ]
        write_idx(folder, prefix, np.array(turned), part.labels.numpy())


def write_binarized(data: Path, folder: Path) -> None:
    """Each pixel is drawn once, white with its grey level's probability. There are no classes."""
    digits, generator = image_set(data, "mnist"), np.random.default_rng(0)
    for prefix, part in (("train", digits.train), ("t10k", digits.test)):
        grey = part.pixels[:, 0].numpy()
        white = generator.integers(255, size=grey.shape, dtype=np.uint8) < grey
        write_idx(folder, prefix, 255 * white, np.zeros(len(grey)))


def rotations(data: Path, minutes: float = 7) -> None:
    with tempfile.TemporaryDirectory() as temporary:
        write_rotated(data, folder := Path(temporary) / "rotated")
        for forced in (True, False):
            config = ClassifierConfig(source=Source(folder), rotations=forced)
            run = Run(out=folder.with_name("model"), minutes=minutes, quiet=True)
            manifest = train_classifier(config, run).manifest
            error = 1 - manifest.scores["test_accuracy"]
            print(f"Rotated MNIST, {manifest.spec['network']}: {error:.2%} errors", flush=True)


def binarized(data: Path, minutes: float = 72) -> None:
    with tempfile.TemporaryDirectory() as temporary:
        write_binarized(data, folder := Path(temporary) / "binarized")
        run = Run(out=folder.with_name("model"), minutes=minutes)
        scores = train_pixels(PixelConfig(Source(folder), "pixelcnn", 24, 12), run).manifest.scores
    nats = scores["test_bits_per_dim"] * 784 * math.log(2)
    print(f"Binarized MNIST: {nats:.1f} nats on {scores['test_images']:.0f} test images")


def strange_images(data: Path, clothes: Images) -> dict[str, np.ndarray]:
    generator, real = np.random.default_rng(0), np.stack(clothes.arrays)
    covered = real.copy()
    for image, (top, left) in zip(covered, generator.integers(4, 16, (len(real), 2)), strict=True):
        image[top : top + 8, left : left + 8] = generator.integers(256, size=(8, 8, 1))
    return {
        "MNIST": np.stack(image_set(data, "mnist").test[: len(real)].arrays),
        "blank": np.broadcast_to(np.linspace(0, 255, 50).reshape(-1, 1, 1, 1), (50, 28, 28, 1)),
        "noise": generator.integers(256, size=(50, 28, 28, 1)),
        "inverted": 255 - real[:100],
        "a patch of noise": covered[:100],
        "a quarter turn": np.rot90(real[:100], axes=(1, 2)),
        "upside down": real[:100, ::-1],
    }


def likelihoods(data: Path, model: str = "fashion-pixelcnn") -> None:
    test = image_set(data, "fashion-mnist").test
    with tempfile.TemporaryDirectory() as models, trine(Path(models), "--offline") as server:

        def scores(images, field: str, **options) -> np.ndarray:
            files = [png.in_base64(np.ascontiguousarray(each, np.uint8)) for each in images]
            reply = server.post("/v1/images/score", {"model": model, "images": files, **options})
            return np.array([each[field] for each in reply["scores"]])

        normal = scores(test[:SCORED].arrays, "anomaly")
        print(f"False alarms: {(normal > 1).mean():.1%} of {SCORED}", flush=True)
        for name, images in strange_images(data, test[SCORED : 2 * SCORED]).items():
            both = np.append(normal, odd := scores(images, "anomaly"))
            area = auc(np.c_[-both, both], (np.arange(len(both)) >= SCORED).astype(int))
            print(f"{name}: AUROC {area:.3f}, and {(odd > 1).mean():.0%} flagged", flush=True)
        by_class = (test[np.flatnonzero(test.labels == label)] for label in range(10))
        bits = [scores(each.arrays, "bits_per_dim", label=at) for at, each in enumerate(by_class)]
        print(
            f"{model}: {np.concatenate(bits).mean():.4f} bits/dim on {len(test):,}, given the class"
        )
