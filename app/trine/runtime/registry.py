"""The loaded models, and which of them answers a request."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from trine.errors import InvalidInput, UnknownModel, listing
from trine.runtime.model import Model
from trine.runtime.visit import current_visit


class Registry:
    """Never changed, so that one request sees one version of each model."""

    def __init__(self, models: Iterable[Model], faults: Mapping[str, str] | None = None) -> None:
        self._models = {model.name: model for model in sorted(models, key=lambda x: x.name)}
        self.faults = faults or {}  # why each of these folders could not be loaded
        self._by_kind: dict[type, list[Any]] = {}

    def with_(self, name: str, model: Model | None, fault: str | None) -> Registry:
        models = {**self._models, name: model}.values()
        faults = {each: why for each, why in {**self.faults, name: fault}.items() if why}
        return Registry(filter(None, models), faults)

    def get(self, name: str) -> Model | None:
        return self._models.get(name)

    def __iter__(self) -> Iterator[Model]:
        return iter(self._models.values())

    def __getitem__(self, name: str) -> Model:
        if name in self.faults and name not in self._models:
            raise UnknownModel(f"{name} could not be loaded: {self.faults[name]}")
        if name not in self._models:
            raise UnknownModel(f"no model is named {name!r}; loaded: {listing(self._models)}")
        return _noted(self._models[name])

    def all[Kind: Model](self, kind: type[Kind]) -> list[Kind]:
        if kind not in self._by_kind:
            self._by_kind[kind] = [model for model in self if isinstance(model, kind)]
        return list(self._by_kind[kind])

    def select[Kind: Model](
        self, kind: type[Kind], name: str | None, fits: Callable[[Kind], bool] = lambda _: True
    ) -> Kind:
        """The named model, or else the only one of its kind that fits the input."""
        candidates = self.all(kind)
        if name is not None:
            model = self[name]
            if isinstance(model, kind):
                return model
            raise InvalidInput(
                f"model: {name}, for {model.manifest.task}, does not serve this route; use one of: "
                f"{listing(candidate.name for candidate in candidates)}"
            )
        if len(candidates) > 1:  # a lone model explains by itself why an input does not fit
            candidates = [model for model in candidates if fits(model)] or candidates
        if not candidates:
            raise UnknownModel("no loaded model serves this route; see GET /v1/models")
        if len(candidates) > 1:
            raise InvalidInput(
                "model: the input does not single out a model; name one of: "
                f"{listing(candidate.name for candidate in candidates)}"
            )
        return _noted(candidates[0])


def _noted[Kind: Model](model: Kind) -> Kind:
    if visit := current_visit.get():
        visit.model = model.name
    return model
