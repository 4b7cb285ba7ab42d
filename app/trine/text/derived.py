"""Keeps what is derived from large weights in the user's cache folder, so that starts are quick."""

import hashlib
import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path

from trine.runtime.arrays import Array
from trine.runtime.replacing import replacing
from trine.text import quantizing

FOLDER = user_cache_path("trine") / "weights"
LEAST_BYTES = 50_000_000  # smaller weights are converted as fast as they would be read back
SOURCE = "source"  # a file that names the weights


def _key(weights: Path) -> str:
    """Changes with the file, and with the code that converts it."""
    x = weights.stat()
    identity = repr((weights, x.st_ino, x.st_size, x.st_ctime_ns, x.st_mtime_ns)).encode()
    return hashlib.sha256(identity + Path(quantizing.__file__).read_bytes()).hexdigest()


class Derived:
    def __init__(self, weights: Path) -> None:
        self._weights = weights.resolve()
        large = weights.stat().st_size >= LEAST_BYTES
        self._folder = FOLDER / _key(self._weights) if large else None

    def arrays(self, names: Sequence[str], make: Callable[[], Sequence[Array]]) -> Sequence[Array]:
        if not (folder := self._folder):
            return make()
        paths = [folder / f"{name}.npy" for name in names]
        with suppress(OSError, ValueError, EOFError):
            return [np.load(path, mmap_mode="r") for path in paths]
        made = make()
        with suppress(OSError):  # a full or read-only disk only costs time
            if _key(self._weights) == folder.name:  # or else they changed meanwhile
                self._store(folder, paths, made)
        return made

    def _store(self, folder: Path, paths: list[Path], arrays: Sequence[Array]) -> None:
        if not (folder / SOURCE).exists():
            _forget_stale()
            with replacing(folder / SOURCE) as file:
                file.write(str(self._weights).encode())
        for path, array in zip(paths, arrays, strict=True):
            with replacing(path) as file:
                np.save(file, array)


def _forget_stale() -> None:
    for source in FOLDER.glob(f"*/{SOURCE}"):
        weights = Path(source.read_text("utf-8"))
        if not weights.exists() or _key(weights) != source.parent.name:
            shutil.rmtree(source.parent, ignore_errors=True)
