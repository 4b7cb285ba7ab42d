"""Image files to pixels. Training and serving both read them here."""

import base64
import binascii
import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from trine.errors import InvalidInput, TooLarge
from trine.runtime.arrays import Array

FORMATS = ("PNG", "JPEG", "WEBP", "GIF", "BMP", "TIFF", "PPM")
MOST_BYTES = 32 * 2**20
MOST_PIXELS = 64_000_000  # of one image
MOST_REQUEST_PIXELS = 500_000_000

Shape = tuple[int, int, int]  # height, width, channels


@contextmanager
def _reading(place: str) -> Iterator[None]:
    try:
        yield
    except Image.DecompressionBombError:
        raise TooLarge(f"{place}: is over the limit of {MOST_PIXELS:,} pixels") from None
    except UnidentifiedImageError:
        raise InvalidInput(f"{place}: is not an image in {', '.join(FORMATS)}") from None
    except (OSError, ValueError, SyntaxError, EOFError) as error:
        raise InvalidInput(f"{place}: cannot be decoded: {error}") from None


def opened(file: Path | io.BytesIO, place: str) -> Image.Image:
    """Reads only the header, so that a huge image is refused before it is decoded."""
    with _reading(place):
        image = Image.open(file, formats=FORMATS)
    if image.width * image.height > MOST_PIXELS:
        image.close()
        raise TooLarge(f"{place}: is over the limit of {MOST_PIXELS:,} pixels")
    return image


def upright(image: Image.Image, place: str, backdrop: str = "white") -> Image.Image:
    """As a viewer shows it: turned by its EXIF tag, in 8 bits, and over the backdrop."""
    with _reading(place), image:
        image.draft(None, (256, 256))  # a JPEG decodes faster at a fraction of its size
        shown = ImageOps.exif_transpose(image)
        if shown.mode.startswith("I"):  # `convert` would clip 16 bits, and not scale them
            return Image.fromarray((np.asarray(shown).clip(0, 65535) >> 8).astype(np.uint8))
        if shown.has_transparency_data:
            shown = Image.alpha_composite(
                Image.new("RGBA", shown.size, backdrop), shown.convert("RGBA")
            )
        return shown.convert("L" if shown.mode in ("1", "L", "F") else "RGB")


def fitted(image: Image.Image, shape: Shape) -> Array:
    """Cropped about its centre to the shape's proportions, and scaled: uint8 of that shape."""
    height, width, channels = shape
    if image.size != (width, height):
        image = ImageOps.fit(image, (width, height), Image.Resampling.BICUBIC)
    return np.asarray(image.convert("L" if channels == 1 else "RGB")).reshape(shape)


def uploaded(texts: Sequence[str], place: str, backdrop: str = "white") -> Iterator[Image.Image]:
    """From base64, with or without a `data:` prefix. `place` has a {} for the index."""
    images = [_from_base64(text, place.format(at)) for at, text in enumerate(texts)]
    if (pixels := sum(each.width * each.height for each in images)) > MOST_REQUEST_PIXELS:
        raise TooLarge(f"{pixels:,} pixels in all are over the limit of {MOST_REQUEST_PIXELS:,}")
    for at in range(len(images)):  # one at a time, and then forgotten
        yield upright(images.pop(0), place.format(at), backdrop)


def uploaded_pixels(texts: Sequence[str], shape: Shape) -> list[Array]:
    return [fitted(each, shape) for each in uploaded(texts, "images[{}]")]


def _from_base64(text: str, place: str) -> Image.Image:
    if len(text) > MOST_BYTES * 4 // 3:
        raise TooLarge(f"{place}: is over the limit of {MOST_BYTES // 2**20} MiB")
    try:
        content = base64.b64decode(text.rpartition(",")[2])
    except binascii.Error, ValueError:
        raise InvalidInput(f"{place}: should be an image file in base64") from None
    return opened(io.BytesIO(content), place)


def image_files(folder: Path) -> list[Path]:
    """Every file beneath it but the hidden ones, and those that file managers leave."""
    return sorted(
        path
        for path in folder.rglob("*")
        if path.is_file()
        and path.name.lower() not in ("thumbs.db", "desktop.ini")
        and not any(part.startswith((".", "__MACOSX")) for part in path.relative_to(folder).parts)
    )
