"""The routes that describe the loaded models."""

from fastapi import Request

from trine.api.routing import model_router, registry_of
from trine.runtime.schemas import ModelCard, ModelList

router = model_router("models")


@router.get("/models")
async def list_models(request: Request) -> ModelList:
    """Every loaded model, with the device that it runs on."""
    registry = registry_of(request)
    return ModelList(models=[model.summary() for model in registry], errors=dict(registry.faults))


@router.get("/models/{name}")
async def describe_model(name: str, request: Request) -> ModelCard:
    """One model's inputs, scores and origin, with a request that it answers."""
    return registry_of(request)[name].card()
