"""The Open Inference Protocol, version 2, as Triton and KServe speak it over HTTP."""

from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from typing import Any

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, Field

from trine import errors
from trine.api import health
from trine.api.bodies import read_bytes
from trine.api.compat import tensors
from trine.api.compat.signatures import TensorSpec, signature
from trine.api.problems import ErrorShape
from trine.api.routing import ModelRoute, model_router, registry_of
from trine.runtime.offload import offload
from trine.runtime.schemas import ModelRequest

VERSION = "1"
TAG = "Open Inference Protocol"


class InferenceRoute(ModelRoute):
    errors = ErrorShape("error", {errors.InvalidInput: 400})

    async def arguments(self, request: Request, kind: type[BaseModel] | None) -> dict[str, Any]:
        self.admit(request)
        if request.path_params.pop("version", VERSION) != VERSION:
            raise errors.UnknownModel(f"each model has the one version {VERSION}")
        if kind is None:
            return {}
        read = partial(tensors.read, headers=request.headers)
        inference = await read_bytes(request, ModelRequest.most_bytes, read)
        request.scope["trine.tensors"] = inference.tensors
        return {"body": inference.header}


class Metadata(BaseModel):
    name: str
    versions: list[str] = [VERSION]
    platform: str = "onnx_onnxv1"
    inputs: list[TensorSpec]
    outputs: list[TensorSpec]
    labels: list[str] | None = Field(description="The classes, in order. An addition of Trine's.")


router = APIRouter(tags=[TAG])
guarded = model_router(TAG, "/v2", InferenceRoute)


@router.get("/v2/health/live")
async def inference_live() -> dict[str, bool]:
    return {"live": True}


@router.get("/v2/health/ready", responses={503: ModelRoute.errors.documented[503]})
async def inference_ready(request: Request) -> dict[str, bool]:
    health.check_workers(request)
    return {"ready": True}


@guarded.get("")
async def server_metadata(request: Request) -> dict[str, Any]:
    return {"name": "trine", "version": version("trine"), "extensions": ["binary_tensor_data"]}


def _of_a_model[Endpoint: Callable[..., Any]](
    method: str, path: str, **options: Any
) -> Callable[[Endpoint], Endpoint]:
    def register(endpoint: Endpoint) -> Endpoint:
        for version_part in ("", "/versions/{version}"):
            guarded.add_api_route(
                f"/models/{{name}}{version_part}{path}",
                endpoint,
                methods=[method],
                include_in_schema=not version_part,
                **options,
            )
        return endpoint

    return register


@_of_a_model("GET", "")
async def model_metadata(name: str, request: Request) -> Metadata:
    found = signature(registry_of(request)[name], request)
    return Metadata(name=name, inputs=found.inputs, outputs=[found.output], labels=found.labels)


@_of_a_model("GET", "/ready")
async def model_ready(name: str, request: Request) -> dict[str, Any]:
    if not registry_of(request)[name].queue.working:
        raise errors.Overloaded(f"{name} has stopped")
    return {"name": name, "ready": True}


@_of_a_model("POST", "/infer", responses={200: {"content": {"application/octet-stream": {}}}})
async def infer(name: str, body: tensors.InferRequest, request: Request) -> Response:
    """Tensors may follow the JSON in binary, as `tritonclient` sends them."""
    found, given = (
        signature(registry_of(request)[name], request),
        request.scope.pop("trine.tensors"),
    )
    found.check(given)
    values = await found.run(given)
    write = partial(tensors.reply, body, name, found.output.name, values)
    return await offload(write, inline=values.size < 5000)


router.include_router(guarded)
