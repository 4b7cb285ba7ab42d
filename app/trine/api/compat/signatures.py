"""Each kind of model as a function from named tensors to one tensor."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from fastapi import Request
from pydantic import BaseModel

from trine.api.text import router_of
from trine.errors import InvalidInput, TooLarge, listing, validated
from trine.graphs.model import GraphModel
from trine.graphs.schemas import GraphBody
from trine.images.sampler import Sampler
from trine.images.schemas import MOST_IMAGES, SampleRequest
from trine.runtime.arrays import Array
from trine.runtime.model import Model
from trine.runtime.offload import offload
from trine.text.job import Job
from trine.text.schemas import TranslateRequest
from trine.text.translator import Translator

LANGUAGES = "source", "target"

type Tensors = dict[str, Array]


class TensorSpec(BaseModel):
    name: str
    datatype: str
    shape: list[int]


def _spec(name: str, datatype: str, *shape: int) -> TensorSpec:
    return TensorSpec(name=name, datatype=datatype, shape=list(shape))


@dataclass(frozen=True)
class Signature:
    inputs: list[TensorSpec]
    output: TensorSpec
    run: Callable[[Tensors], Awaitable[Array]]
    labels: list[str] | None = None  # of the output's columns, or that `label` may name

    def check(self, tensors: Tensors) -> None:
        names = [each.name for each in self.inputs]
        if unknown := tensors.keys() - names:
            raise InvalidInput(f"inputs: the model takes {listing(names)}, not {listing(unknown)}")


def signature(model: Model, request: Request) -> Signature:
    match model:
        case GraphModel(spec=spec):
            inputs = [_spec("x", "FP32", -1, len(spec.features.columns))]
            inputs.append(_spec("edge_index", "INT64", 2, -1))
            if spec.edge_features:
                inputs.append(_spec("edge_attr", "FP32", -1, len(spec.edge_features.columns)))
            if spec.graph_features:
                inputs.append(_spec("graph_attr", "FP32", len(spec.graph_features.columns)))
            name, rows = "probabilities" if spec.labels else "values", 1 if model.pooled else -1
            output = _spec(name, "FP32", rows, len(spec.labels) or 1)
            return Signature(inputs, output, partial(_predict, model), spec.labels)
        case Translator():
            inputs = [_spec("text", "BYTES", -1), *(_spec(x, "BYTES", 1) for x in LANGUAGES)]
            output = _spec("translation", "BYTES", -1)
            return Signature(inputs, output, partial(_translate, model, request))
        case Sampler(spec=images):
            inputs = [_spec("seed", "INT64", -1), _spec("label", "INT64", -1)]
            output = _spec("image", "UINT8", -1, *images.shape)
            return Signature(inputs, output, partial(_sample, model), images.labels)
    raise InvalidInput(f"{model.name}, for {model.manifest.task}, is served only under /v1")


async def _predict(model: GraphModel, tensors: Tensors) -> Array:
    fields: dict[str, Any] = dict(tensors)
    if (features := model.spec.graph_features) and "graph_attr" in tensors:
        if (values := fields.pop("graph_attr")).size != len(features.columns):
            raise InvalidInput(f"graph_attr: give a value for each of {listing(features.columns)}")
        fields["graph"] = dict(zip(features.columns, values.ravel().tolist(), strict=True))
    small = sum(each.size for each in tensors.values()) < 100_000
    return await model.outputs(await offload(partial(validated, GraphBody, fields), inline=small))


async def _translate(model: Translator, request: Request, tensors: Tensors) -> Array:
    fields: dict[str, Any] = {name: each.ravel().tolist() for name, each in tensors.items()}
    for name in fields.keys() & LANGUAGES:
        if len(codes := set(fields[name])) != 1:
            raise InvalidInput(f"{name}: give one language for all the texts")
        fields[name] = codes.pop()
    body = validated(TranslateRequest, fields | {"model": model.name})
    reply = await (await Job.of(router_of(request), body)).run()
    return np.array([each.text for each in reply.translations], object).reshape(
        tensors["text"].shape
    )


async def _sample(model: Sampler, tensors: Tensors) -> Array:
    """Each seed gives its first image. One seed or label stands for all."""
    if any(each.size > MOST_IMAGES for each in tensors.values()):
        raise TooLarge(f"over the limit of {MOST_IMAGES:,} images")
    seeds, labels = (tensors.get(name, np.array([None])).ravel() for name in ("seed", "label"))
    if not seeds.size or not labels.size or len({seeds.size, labels.size} - {1}) > 1:
        raise InvalidInput("give one label, or one for each seed")
    pairs = zip(*(each.tolist() for each in np.broadcast_arrays(seeds, labels)), strict=True)
    bodies = [validated(SampleRequest, {"seed": seed, "label": label}) for seed, label in pairs]
    drawn = await model.draw([model.draws(each, each.drawn_seed())[0] for each in bodies])
    return np.stack([each.pixels for each in drawn])
