"""The loaded models, and which of them answers a request."""

from collections.abc import Callable, Iterable, Iterator

from trine.errors import InvalidInput, UnknownModel, listing
from trine.runtime.model import Model


class Registry:
    def __init__(self, models: Iterable[Model]) -> None:
        self._models = {model.name: model for model in models}

    def __iter__(self) -> Iterator[Model]:
        return iter(self._models.values())

    def __getitem__(self, name: str) -> Model:
        if name not in self._models:
            raise UnknownModel(f"no model is named {name!r}; loaded: {listing(self._models)}")
        return self._models[name]

    def all[Kind: Model](self, kind: type[Kind]) -> list[Kind]:
        return [model for model in self if isinstance(model, kind)]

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
        return candidates[0]

    def close(self) -> None:
        for model in self:
            model.close()
