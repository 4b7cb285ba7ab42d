"""Labelled grey images from a folder of IDX files, as MNIST and Fashion-MNIST come."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

import numpy as np
import torch
from torch import Tensor

from trine.errors import InvalidInput
from trine.images.spec import ImageSpec
from trine.runtime.onnx_graph import Array
from trine.unpacking import read_bytes
from trine_training.recipe import batch_indices, fingerprint, shuffled

LARGEST_SIDE = 64
FEWEST_IMAGES = 40


@dataclass(frozen=True)
class Images:
    pixels: Tensor  # [count, 1, height, width] uint8
    labels: Tensor  # [count] int64

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, chosen: slice | Array) -> Self:
        return type(self)(self.pixels[chosen], self.labels[chosen])

    @property
    def centred(self) -> Tensor:
        """From −1 to 1."""
        return self.pixels / 127.5 - 1

    def to(self, device: torch.device) -> Self:
        return type(self)(self.pixels.to(device), self.labels.to(device))

    def batch(self, size: int, seed: int, step: int) -> Self:
        return self[batch_indices(len(self), size, seed, step)]

    def chunks(self, size: int) -> list[Self]:
        return [self[start : start + size] for start in range(0, len(self), size)]

    def hold_out(self, most: int, seed: int) -> tuple[Self, Self]:
        order, count = shuffled(len(self), seed, 0), min(most, len(self) // 10)
        return self[order[count:]], self[order[:count]]


@dataclass(frozen=True)
class ImageSet:
    train: Images
    validation: Images
    test: Images
    labels: list[str]

    @property
    def fingerprint(self) -> str:
        return fingerprint(self.train.pixels.numpy(), self.train.labels.numpy())

    def spec(self, network: Literal["pixelcnn", "gan"]) -> ImageSpec:
        _, channels, height, width = self.train.pixels.shape
        return ImageSpec(
            network=network, height=height, width=width, channels=channels, labels=self.labels
        )


def read_image_set(folder: Path, names: Sequence[str] | None, seed: int) -> ImageSet:
    """`train-*` files train and validate, and `t10k-*` files test. Either may be absent."""
    parts = [part for prefix in ("train", "t10k") if (part := _read_part(folder, prefix))]
    if not parts:
        raise InvalidInput(
            f"{folder} has no IDX files; expected train-images-idx3-ubyte and "
            "train-labels-idx1-ubyte, gzipped or not"
        )
    if len(parts[0]) < FEWEST_IMAGES:
        raise InvalidInput(f"{len(parts[0])} images are too few; {FEWEST_IMAGES} are the least")
    if parts[0].pixels.shape[1:] != parts[-1].pixels.shape[1:]:
        raise InvalidInput(f"the training and test images in {folder} differ in size")
    values = torch.cat([part.labels for part in parts]).unique()
    if names and not len(names) == len(set(names)) == len(values):
        raise InvalidInput(f"--labels needs {len(values)} different names, one for each class")
    parts = [Images(part.pixels, torch.searchsorted(values, part.labels)) for part in parts]
    rest, test = parts if len(parts) == 2 else parts[0].hold_out(10_000, seed + 1)
    train, validation = rest.hold_out(2000, seed)
    return ImageSet(train, validation, test, list(names or map(str, values.tolist())))


def _read_part(folder: Path, prefix: str) -> Images | None:
    images, labels = (
        sorted(path for path in folder.glob(f"{prefix}-{kind}[-.]idx*") if path.is_file())
        for kind in ("images", "labels")
    )
    if not images:
        return None
    if not labels:
        raise InvalidInput(f"{images[0].name} has no {prefix}-labels-idx1-ubyte beside it")
    pixels, classes = _read_idx(images[0], axes=3), _read_idx(labels[0], axes=1)
    if len(pixels) != len(classes):
        raise InvalidInput(f"{prefix} has {len(pixels)} images but {len(classes)} labels")
    if not 4 <= min(pixels.shape[1:]) <= max(pixels.shape[1:]) <= LARGEST_SIDE:
        raise InvalidInput(f"each side of an image must have from 4 to {LARGEST_SIDE} pixels")
    return Images(torch.tensor(pixels)[:, None], torch.tensor(classes).long())


def _read_idx(path: Path, axes: int) -> Array:
    """Two zero bytes, the type (8 is uint8), the axis count, big-endian sizes, then the values."""
    contents, start = read_bytes(path), 4 + 4 * axes
    if contents[:4] != bytes([0, 0, 8, axes]) or len(contents) < start:
        raise InvalidInput(f"{path.name} is not an IDX file of bytes with {axes} axes")
    shape = np.frombuffer(contents, ">u4", count=axes, offset=4).tolist()
    if len(contents) - start != math.prod(shape):
        raise InvalidInput(f"{path.name} is cut short or overlong for its shape {tuple(shape)}")
    return np.frombuffer(contents, np.uint8, offset=start).reshape(shape)
