"""Probes for orchestrators. They need no API key."""

from fastapi import APIRouter, Request
from pydantic import BaseModel

from trine.api import problems
from trine.api.routing import registry_of
from trine.errors import Overloaded, listing

router = APIRouter(prefix="/health", tags=["health"])


class Health(BaseModel):
    status: str


@router.get("/live")
async def live() -> Health:
    """The event loop answers."""
    return Health(status="live")


@router.get("/ready", responses={503: problems.DOCUMENTED[503]})
async def ready(request: Request) -> Health:
    """Every model is warmed up, and its workers are running."""
    if stopped := [model.name for model in registry_of(request) if not model.queue.working]:
        raise Overloaded(f"these models have stopped: {listing(stopped)}")
    return Health(status="ready")
