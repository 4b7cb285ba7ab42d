"""Bundles: folders that hold a model, described by `manifest.json`."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, Field, JsonValue, ValidationError

from trine.errors import InvalidBundle, explain, listing
from trine.runtime.replacing import replacing

FORMAT_VERSION = 2
MANIFEST = "manifest.json"
BUNDLED = Path(str(files("trine_models")))
OPENED_SUFFIXES, OPENED_NAMES = {".onnx", ".safetensors", ".npz", ".model"}, {"vocabulary.json"}

type Stamp = frozenset[tuple[str, int, int, int, int]]

Task = Literal[
    "translation",
    "text-generation",
    "node-classification",
    "node-regression",
    "graph-classification",
    "graph-regression",
    "link-prediction",
    "graph-generation",
    "image-generation",
    "image-classification",
]


class Provenance(BaseModel):
    """What made a bundle. Files are named without their folders."""

    command: str
    data: list[str] = Field(default_factory=list)
    credit: str | None = Field(default=None, description="The source and licence of the data.")
    options: dict[str, JsonValue] = Field(default_factory=dict)
    steps: int | None = None
    trained_on: str | None = Field(default=None, description="The device that trained it.")


class Versioned(BaseModel):
    format_version: int


class Manifest(Versioned):
    format_version: int = FORMAT_VERSION
    task: Task
    spec: dict[str, JsonValue] = Field(description="What the task needs: labels, features, shapes.")
    provenance: Provenance
    scores: dict[str, float] = Field(default_factory=dict)
    files: dict[str, str] = Field(default_factory=dict, description="Each file's SHA-256.")


@dataclass(frozen=True)
class Bundle:
    folder: Path
    manifest: Manifest

    @classmethod
    def read(cls, folder: Path) -> Self:
        try:
            text = (folder / MANIFEST).read_bytes()
            version = Versioned.model_validate_json(text).format_version
            if version > FORMAT_VERSION:
                raise InvalidBundle(
                    f"{folder.name} has bundle format {version}, and this Trine reads up to "
                    f"{FORMAT_VERSION}; upgrade Trine"
                )
            return cls(folder, Manifest.model_validate_json(text))
        except OSError as error:
            raise InvalidBundle(
                f"{folder.name}: cannot read {MANIFEST}: {error.strerror}"
            ) from None
        except ValidationError as error:
            raise InvalidBundle(f"{folder.name}: bad {MANIFEST}: {explain(error)}") from None

    @property
    def name(self) -> str:
        return self.folder.name

    def spec[Spec: BaseModel](self, kind: type[Spec]) -> Spec:
        try:
            return kind.model_validate(self.manifest.spec)
        except ValidationError as error:
            raise InvalidBundle(f"{self.name}: bad spec in {MANIFEST}: {explain(error)}") from None

    def record(self, scores: dict[str, float]) -> None:
        """Add scores to the manifest."""
        merged = self.manifest.scores | scores
        _write_manifest(self.folder, self.manifest.model_copy(update={"scores": merged}))

    def verify(self) -> None:
        """Check that each file that could be opened lies in the folder, as it was written."""
        present = {path.name: path for path in self.folder.iterdir() if path.is_file()}
        openable = {name for name, path in present.items() if path.suffix in OPENED_SUFFIXES}
        for name in sorted({*self.manifest.files, *openable, *present.keys() & OPENED_NAMES}):
            if name not in present:
                state = "missing"
            elif not present[name].resolve().is_relative_to(self.folder.resolve()):
                state = "a link to outside the bundle"
            elif name not in self.manifest.files:
                state = f"not listed in {MANIFEST}"
            elif _sha256(present[name]) != self.manifest.files[name]:
                state = "damaged"
            else:
                continue
            raise InvalidBundle(f"{self.name}: {name} is {state}; train, pull or copy it again")


def stamp(folder: Path) -> Stamp:
    """Changes whenever one of the folder's files does. Copies can keep a file's time, not this."""
    try:
        files = ((each.name, each.stat()) for each in os.scandir(folder) if each.is_file())
        return frozenset(
            (name, x.st_ino, x.st_size, x.st_ctime_ns, x.st_mtime_ns) for name, x in files
        )
    except OSError:  # it is being changed, and loading will say so if that lasts
        return frozenset()


def bundle_folders(parent: Path) -> list[Path]:
    """Hidden folders are left out, since bundles are assembled in them."""
    found = (manifest.parent for manifest in parent.glob(f"*/{MANIFEST}"))
    return sorted(folder for folder in found if not folder.name.startswith("."))


def seal(folder: Path, manifest: Manifest) -> Bundle:
    """Write the manifest, with the hash of each file that the folder now holds."""
    hashes = {
        path.name: _sha256(path) for path in sorted(folder.iterdir()) if path.name != MANIFEST
    }
    sealed = manifest.model_copy(update={"files": hashes})
    _write_manifest(folder, sealed)
    return Bundle(folder, sealed)


def _write_manifest(folder: Path, manifest: Manifest) -> None:
    with replacing(folder / MANIFEST) as file:
        file.write(f"{manifest.model_dump_json(indent=1)}\n".encode())


def check_replaceable(destination: Path) -> None:
    """Only an empty folder or a bundle may be replaced, so that nobody's files are lost."""
    if not destination.exists():
        return
    if not destination.is_dir():
        raise InvalidBundle(f"{destination} is a file; name a folder for the bundle")
    others = {path.name for path in destination.iterdir()} - {".DS_Store"}
    if MANIFEST in others:
        others -= {MANIFEST, *Bundle.read(destination).manifest.files}
    if others:
        raise InvalidBundle(
            f"{destination} holds files that belong to no bundle ({listing(sorted(others))}); "
            "move them or choose another folder"
        )


@contextmanager
def assembling(destination: Path) -> Iterator[Path]:
    """Yield an empty folder, which becomes `destination` only if the block succeeds."""
    destination = destination.resolve()
    check_replaceable(destination)
    destination.parent.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(prefix=".assembling-", dir=destination.parent))
    folder, previous = scratch / destination.name, scratch / f"{destination.name}.previous"
    try:
        folder.mkdir()
        yield folder
        check_replaceable(destination)
        if destination.exists():
            destination.rename(previous)
        folder.rename(destination)
    finally:
        if previous.exists() and not destination.exists():
            previous.rename(destination)
        shutil.rmtree(scratch)


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
