"""Finds the translator that `--from` or `--teacher` names."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from trine.catalog import find_bundle
from trine.errors import InvalidInput, UnknownModel, listing
from trine.settings import Settings
from trine.text.pull import pull
from trine.text.translator import Pair, Translator
from trine_training.text.torch_checkpoint import to_safetensors


@contextmanager
def translator_named(name: str, way: Pair) -> Iterator[Translator]:
    """A bundle's folder or served name, or else a checkpoint's folder or hub id. Not started."""
    with tempfile.TemporaryDirectory() as pulled:
        try:
            bundle = find_bundle(name, Settings().models)
        except UnknownModel:
            if "/" not in name and not Path(name).is_dir():
                raise
            bundle = pull(name, Path(pulled), from_torch=to_safetensors)
        if bundle.manifest.task != "translation":
            raise InvalidInput(f"{bundle.name} does {bundle.manifest.task}; name a translator")
        bundle.verify()
        model = Translator(bundle)
        if not model.direction(way.source, way.target):
            raise InvalidInput(f"{model.name} translates {listing(model.directions)}, not {way}")
        yield model
