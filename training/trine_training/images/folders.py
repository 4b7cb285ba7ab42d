"""Images from a folder whose subfolders are their classes."""

import logging
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from trine.errors import InvalidInput
from trine.images.decoding import fitted, image_files, opened, upright
from trine.runtime.arrays import Array
from trine.runtime.cpus import usable_cpus

log = logging.getLogger(__name__)

LARGEST_SIDE = 64
USUAL_SIDE = 32  # for images that must be scaled anyway; twice the side costs four times as much
PARTS = {"train": 0, "training": 0, "val": 0, "valid": 0, "validation": 0, "test": 1, "testing": 1}


@dataclass(frozen=True)
class FolderImages:
    pixels: Array  # [count, h, w, channels] uint8
    labels: list[str]
    in_test: Array  # [count] bool


def read_folder(folder: Path, side: int | None, *, square: bool) -> FolderImages:
    """Images of one small size keep it, and others become squares. Broken files are skipped."""
    places = dict(_places(folder))
    sizes = set(filter(None, map(_size_of, places)))
    if not sizes:
        raise InvalidInput(f"{folder} holds neither images nor IDX files")
    width, height = max(sizes)
    if side or len(sizes) > 1 or max(width, height) > LARGEST_SIDE:
        width = height = side or min(USUAL_SIDE, max(map(min, sizes)))
    elif square:
        width = height = min(width, height)

    def read(path: Path) -> Array | None:
        name = path.relative_to(folder).as_posix()
        try:
            return fitted(upright(opened(path, name), name), (height, width, 3))
        except InvalidInput as error:
            log.warning("Skipped %s", error)
            return None

    with ThreadPoolExecutor(usable_cpus()) as pool:
        read_images = zip(places, pool.map(read, places), strict=True)
        found = {path: image for path, image in read_images if image is not None}
    if not found:
        raise InvalidInput(f"no image in {folder} can be decoded")
    pixels = np.stack(list(found.values()))
    if (pixels == pixels[..., :1]).all():
        pixels = pixels[..., :1]
    labels, in_test = zip(*(places[path] for path in found), strict=True)
    return FolderImages(pixels, list(labels), np.array(in_test))


def _size_of(path: Path) -> tuple[int, int] | None:
    """From the header. A broken file is named when it is decoded."""
    try:
        with opened(path, path.name) as image:
            return image.size
    except InvalidInput:
        return None


def _places(folder: Path) -> Iterator[tuple[Path, tuple[str, bool]]]:
    """Each file, with its class and whether it lies beneath `test`."""
    steps = {path: path.relative_to(folder).parts[:-1] for path in image_files(folder)}
    tops = {each[0].lower() for each in steps.values() if each}
    parted = bool(tops) and tops <= PARTS.keys()
    classes = {path: each[parted:][:1] for path, each in steps.items()}
    labelled = any(classes.values())
    for path, own in classes.items():
        if (labelled and not own) or (parted and not steps[path]):
            log.warning("Skipped %s: it is in no class's folder", path.relative_to(folder))
        else:
            yield path, (own[0] if own else "all", parted and bool(PARTS[steps[path][0].lower()]))
