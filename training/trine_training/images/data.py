"""Labelled images, from a folder of image files or of IDX files as MNIST has them."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from trine.errors import InvalidInput, listing
from trine.images.decoding import fitted
from trine.images.spec import ImageSpec, NetworkName
from trine.runtime.arrays import Array
from trine.unpacking import read_bytes
from trine_training.images.folders import LARGEST_SIDE, read_folder
from trine_training.recipe import batch_indices, fingerprint, shuffled

log = logging.getLogger(__name__)

FEWEST_IMAGES = 20


@dataclass(frozen=True)
class Source:
    folder: Path
    labels: Sequence[str] | None = None  # new names for the classes
    side: int | None = None


@dataclass(frozen=True)
class Images:
    pixels: Tensor  # [count, channels, height, width] uint8
    labels: Tensor  # [count] int64

    @classmethod
    def of(cls, pixels: Array, labels: Array) -> Self:
        """pixels: [count, height, width, channels]"""
        return cls(
            torch.tensor(pixels).permute(0, 3, 1, 2).contiguous(), torch.tensor(labels).long()
        )

    @property
    def arrays(self) -> list[Array]:
        """Each [height, width, channels]."""
        return list(self.pixels.permute(0, 2, 3, 1).numpy())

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
        order, count = shuffled(len(self), seed, 0), min(most, max(3, len(self) // 10))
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

    def spec(self, network: NetworkName) -> ImageSpec:
        _, channels, height, width = self.train.pixels.shape
        return ImageSpec(
            network=network, height=height, width=width, channels=channels, labels=self.labels
        )


def read_image_set(source: Source, seed: int, *, square: bool = False) -> ImageSet:
    """Where the folder has no test part, a tenth is held out."""
    parts, labels = _idx_parts(source, square) or _folder_parts(source, square)
    if len(parts[0]) < FEWEST_IMAGES:
        raise InvalidInput(f"{len(parts[0])} images are too few; {FEWEST_IMAGES} are the least")
    _, channels, height, width = parts[0].pixels.shape
    if not 4 <= min(height, width) <= max(height, width) <= LARGEST_SIDE:
        raise InvalidInput(f"each side of an image must have from 4 to {LARGEST_SIDE} pixels")
    if (names := source.labels) and not len(names) == len(set(names)) == len(labels):
        raise InvalidInput(f"--labels needs {len(labels)} different names, one for each class")
    rest, test = parts if len(parts) == 2 else parts[0].hold_out(10_000, seed + 1)
    images = ImageSet(*rest.hold_out(2000, seed), test, list(names or labels))
    kind = "grey" if channels == 1 else "colour"
    log.info("%d × %d %s images of %s.", width, height, kind, listing(images.labels))
    log.info(
        "%d train, %d validate and %d test.", len(images.train), len(images.validation), len(test)
    )
    return images


def _folder_parts(source: Source, square: bool) -> tuple[list[Images], list[str]]:
    found = read_folder(source.folder, source.side, square=square)
    labels, classes = np.unique(found.labels, return_inverse=True)
    images = Images.of(found.pixels, classes)
    # A test part is scored from its start while time lasts, so its classes must be mixed.
    parts = (np.flatnonzero(found.in_test == each) for each in (False, True))
    return [images[rows[shuffled(len(rows), 0, 0)]] for rows in parts if rows.size], labels.tolist()


def _idx_parts(source: Source, square: bool) -> tuple[list[Images], list[str]] | None:
    """`train-*` files train and validate, and `t10k-*` files test. Either may be absent."""
    parts = [part for prefix in ("train", "t10k") if (part := _read_part(source.folder, prefix))]
    if not parts:
        return None
    if parts[0].pixels.shape[1:] != parts[-1].pixels.shape[1:]:
        raise InvalidInput(f"the training and test images in {source.folder} differ in size")
    size = parts[0].pixels.shape[2:]
    side = source.side or (min(size) if square else None)
    values = torch.cat([part.labels for part in parts]).unique()
    parts = [Images(part.pixels, torch.searchsorted(values, part.labels)) for part in parts]
    if side and size != (side, side):
        parts = [_scaled(part, side) for part in parts]
    return parts, list(map(str, values.tolist()))


def _scaled(images: Images, side: int) -> Images:
    pixels = [fitted(Image.fromarray(each[..., 0]), (side, side, 1)) for each in images.arrays]
    return Images.of(np.stack(pixels), images.labels.numpy())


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
    return Images.of(pixels[..., None], classes)


def _read_idx(path: Path, axes: int) -> Array:
    """Two zero bytes, the type (8 is uint8), the axis count, big-endian sizes, then the values."""
    contents, start = read_bytes(path), 4 + 4 * axes
    if contents[:4] != bytes([0, 0, 8, axes]) or len(contents) < start:
        raise InvalidInput(f"{path.name} is not an IDX file of bytes with {axes} axes")
    shape = np.frombuffer(contents, ">u4", count=axes, offset=4).tolist()
    if len(contents) - start != math.prod(shape):
        raise InvalidInput(f"{path.name} is cut short or overlong for its shape {tuple(shape)}")
    return np.frombuffer(contents, np.uint8, offset=start).reshape(shape)
