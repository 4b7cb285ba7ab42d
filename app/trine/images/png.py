"""Pixels to PNG files. Images are uint8 [height, width, channels]."""

import base64
import io
import math
from collections.abc import Sequence

import numpy as np
from PIL import Image

from trine.runtime.arrays import Array


def encode(image: Array) -> bytes:
    file = io.BytesIO()
    pixels = image[..., 0] if image.shape[-1] == 1 else image
    Image.fromarray(pixels).save(file, "PNG", compress_level=1)
    return file.getvalue()


def in_base64(image: Array) -> str:
    return base64.b64encode(encode(image)).decode()


def grid(images: Sequence[Array]) -> Array:
    """Tile images row by row, in a square."""
    columns = math.ceil(math.sqrt(len(images)))
    blanks = [np.zeros_like(images[0])] * (-len(images) % columns)
    tiles = [*images, *blanks]
    return np.vstack([np.hstack(tiles[at : at + columns]) for at in range(0, len(tiles), columns)])
