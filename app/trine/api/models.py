"""The routes that describe the loaded models."""

from fastapi import Request
from pydantic import BaseModel

from trine.api.routing import model_router, registry_of
from trine.runtime.model import ModelCard, ModelSummary

router = model_router("models")


class ModelList(BaseModel):
    models: list[ModelSummary]


@router.get("/models")
async def list_models(request: Request) -> ModelList:
    """Every loaded model, with the device that it runs on."""
    return ModelList(models=[model.summary() for model in registry_of(request)])


@router.get("/models/{name}")
async def describe_model(name: str, request: Request) -> ModelCard:
    """One model's inputs, scores and origin, with a request that it answers."""
    return registry_of(request)[name].card()
