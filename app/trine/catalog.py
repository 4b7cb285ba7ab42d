"""Finds bundles, and loads each as the model of its task."""

import logging
import platform
from collections.abc import Callable
from ctypes import CDLL
from pathlib import Path

from trine.errors import InvalidInput, TrineError, UnknownModel, listing
from trine.graphs.generation.model import GraphGenerator
from trine.graphs.links.model import LinkModel
from trine.graphs.nodes import NodeModel
from trine.graphs.whole_graphs import WholeGraphModel
from trine.images.classifier import ImageClassifier
from trine.images.density import DensityModel
from trine.images.sampler import Sampler
from trine.images.spec import ROW
from trine.runtime.bundle import BUNDLED, MANIFEST, Bundle, Task, bundle_folders
from trine.runtime.model import Model
from trine.runtime.registry import Registry
from trine.runtime.sessions import Runtime
from trine.settings import Settings
from trine.text.generation.model import LanguageModel
from trine.text.spec import language
from trine.text.translator import Translator

log = logging.getLogger(__name__)

FIRST_PULL = "google-t5/t5-small"
FIRST_PULL_TARGETS = ("de", "fr", "ro")

MODELS: dict[Task, Callable[[Bundle, Runtime], Model]] = {
    "translation": lambda bundle, runtime: Translator(bundle).start(runtime),
    "text-generation": LanguageModel,
    "node-classification": NodeModel,
    "node-regression": NodeModel,
    "graph-classification": WholeGraphModel,
    "graph-regression": WholeGraphModel,
    "link-prediction": LinkModel,
    "graph-generation": GraphGenerator,
    "image-generation": lambda bundle, runtime: (
        Sampler if ROW not in bundle.manifest.files else DensityModel
    )(bundle, runtime),
    "image-classification": ImageClassifier,
}


def available(models: Path) -> list[Path]:
    """The bundled models and the user's. A user's bundle replaces a bundled one of its name."""
    folders = {folder.name: folder for folder in bundle_folders(BUNDLED) + bundle_folders(models)}
    return [folders[name] for name in sorted(folders)]


def translates(folder: Path) -> bool:
    try:
        return Bundle.read(folder).manifest.task == "translation"
    except TrineError:  # loading it will say why
        return False


def find_bundle(name: str, models: Path) -> Bundle:
    """By its folder's path, or by the name that it is served under."""
    if (Path(name) / MANIFEST).is_file():
        return Bundle.read(Path(name).resolve())
    folders = {folder.name: folder for folder in available(models)}
    if name not in folders:
        raise UnknownModel(f"{name!r} is neither a bundle's folder nor one of: {listing(folders)}")
    return Bundle.read(folders[name])


def load_model(folder: Path, runtime: Runtime) -> Model:
    bundle = Bundle.read(folder)
    bundle.verify()
    model = MODELS[bundle.manifest.task](bundle, runtime)
    return_freed_memory()
    return model


def return_freed_memory() -> None:
    if platform.libc_ver()[0] == "glibc":  # which keeps what quantising freed: 95 MB for T5-small
        CDLL(None).malloc_trim(0)


def list_translators(settings: Settings, target: str | None) -> Registry:
    """Every translator, not yet started. T5-small is pulled first if it could serve `target`."""
    if target and language(target) in FIRST_PULL_TARGETS:
        pull_default_translator(settings)
    translators = []
    for folder in available(settings.models):
        try:
            if (bundle := Bundle.read(folder)).manifest.task == "translation":
                translators.append(Translator(bundle))
        except TrineError as error:
            log.error("Skipped %s: %s", folder, error)
    check_configured(registry := Registry(translators), settings)
    return registry


def check_configured(registry: Registry, settings: Settings) -> None:
    translators = {model.name: model for model in registry.all(Translator)}
    for pair, name in settings.translators.items():
        if name not in translators or pair not in map(str, translators[name].directions):
            raise InvalidInput(f"TRINE_TRANSLATORS: no loaded model {name!r} translates {pair}")


def pull_default_translator(settings: Settings) -> None:
    name = FIRST_PULL.rpartition("/")[2]
    if (settings.models / name).exists():
        return
    fallback = "The bundled everyday-en-de serves English and German; it suits short sentences."
    if settings.offline:
        log.warning("Offline, so %s is not pulled. %s", name, fallback)
        return
    from trine.text.pull import pull  # the hub's client is slow to import

    log.info("Pulling %s (240 MB) into %s; --offline skips this.", FIRST_PULL, settings.models)
    try:
        pull(FIRST_PULL, settings.models)
    except (TrineError, OSError) as error:
        log.warning("Could not pull %s from the hub: %s. %s", name, error, fallback)
