"""Keeps the served models in step with the models folder."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from trine import catalog
from trine.errors import InvalidInput, TrineError
from trine.runtime import metrics
from trine.runtime.bundle import Stamp, stamp
from trine.runtime.model import Model
from trine.runtime.registry import Registry
from trine.runtime.sessions import turn_on
from trine.settings import Settings

log = logging.getLogger(__name__)

POLL_SECONDS = 1.0  # polling, since mounted volumes and network shares often send no events
GRACE_SECONDS = 4.0  # a folder that is gone for less is being replaced
LOADERS = 2  # at the start; more would raise the peak of memory


class Shelf:
    """A request borrows one registry, whose models stay open until it has its whole reply."""

    def __init__(self, settings: Settings, *, translators_first: bool = False) -> None:
        """Load and warm up the models. One that cannot be is reported, and the rest serve.

        With `translators_first`, the others load once it is watched.
        """
        self._models = settings.models
        self._runtime = settings.runtime()
        self.registry = Registry([])
        self._tried: dict[str, tuple[Path, Stamp]] = {}
        self._gone_since: dict[str, float] = {}
        self._open: set[Model] = set()
        self._borrowed = Counter[Registry]()
        self._lock, self._closing = threading.Lock(), threading.Event()
        self._watcher = threading.Thread(target=self._watch, name="models-folder", daemon=True)
        catalog.pull_default_translator(settings)
        folders = catalog.available(self._models)
        self._load_changed(
            filter(catalog.translates, folders) if translators_first else folders, LOADERS
        )
        self.complete = not translators_first
        try:
            catalog.check_configured(self.registry, settings)
        except InvalidInput:
            self.close()
            raise

    def watch(self) -> None:
        self._watcher.start()

    @contextmanager
    def borrowed(self) -> Iterator[Registry]:
        with self._lock:
            self._borrowed[registry := self.registry] += 1
        try:
            yield registry
        finally:
            with self._lock:
                self._borrowed[registry] -= 1

    def refresh(self) -> None:
        folders = {folder.name: folder for folder in catalog.available(self._models)}
        for name, (folder, _) in list(self._tried.items()):
            if folder.is_dir() and folder.parent == self._models:
                folders[name] = folder  # even with no manifest, as while it is being copied
            elif folders.get(name) != folder and not folder.is_dir():
                since = self._gone_since.setdefault(name, time.monotonic())
                if time.monotonic() - since < GRACE_SECONDS:
                    folders.pop(name, None)
                    continue
                del self._tried[name]
                if name not in folders:
                    self._publish(name, None)
                    log.info("Removed %s.", name, extra={"model": name})
            self._gone_since.pop(name, None)
        self._load_changed(folders.values(), 1 if self.complete else LOADERS)
        self._close_unused()

    def close(self) -> None:
        self._closing.set()
        if self._watcher.is_alive():
            self._watcher.join()
        for model in self._open:
            model.close()

    def _watch(self) -> None:
        while not self._closing.wait(POLL_SECONDS if self.complete else 0):
            try:
                self.refresh()
            except OSError as error:
                log.error("Could not read the models folder: %s", error)
            self.complete = True

    def _load_changed(self, folders: Iterable[Path], threads: int) -> None:
        found = ((folder, stamp(folder)) for folder in folders)
        changed = [each for each in found if each != self._tried.get(each[0].name)]
        changed.sort(key=lambda each: -sum(size for _, _, size, _, _ in each[1]))
        self._tried |= {each[0].name: each for each in changed}
        with ThreadPoolExecutor(min(threads, self._runtime.workers)) as pool:
            list(pool.map(lambda each: self._load(*each), changed))

    def _load(self, folder: Path, before: Stamp) -> None:
        name, previous = folder.name, self.registry.get(folder.name)
        try:
            self._open.add(model := catalog.load_model(folder, self._runtime))
        except Exception as error:  # ONNX Runtime's errors share no narrower base
            outcome = "Kept the previous" if previous else "Skipped"
            log.error("%s %s: %s", outcome, name, error, extra={"model": name})
            ours = isinstance(error, TrineError)  # others may quote the server's paths
            self._publish(name, previous, str(error) if ours else "see the server's log")
            return
        if stamp(folder) == before:  # or else it was read while it changed, and is tried again
            self._publish(name, model)
            where = model.device, model.precision
            log.info("Loaded %s on %s in %s.", name, *where, extra={"model": name})

    def _publish(self, name: str, model: Model | None, fault: str | None = None) -> None:
        with self._lock:
            self.registry = self.registry.with_(name, model, fault)
        metrics.BAD_BUNDLES.set(len(self.registry.faults))

    def _close_unused(self) -> None:
        with self._lock:
            self._borrowed = +self._borrowed
            unused = self._open.difference(self.registry, *self._borrowed)
        if not unused:
            return
        for model in unused:
            model.close()
        self._open -= unused
        with turn_on(self._runtime.device):
            for model in unused:
                vars(model).clear()  # frees it now; a full collection would stall every request
        catalog.return_freed_memory()
