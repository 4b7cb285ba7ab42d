"""Probes for orchestrators, which need no API key, and metrics, which do."""

from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import BaseModel

from trine.api.routing import ModelRoute, model_router, registry_of
from trine.errors import Overloaded, listing
from trine.runtime.metrics import WAITING

router = APIRouter(tags=["health"])
guarded = model_router("health", prefix="")


class Health(BaseModel):
    status: str


def check_workers(request: Request) -> None:
    models = registry_of(request)
    if stopped := [each.name for each in models if not all(x.working for x in each.queues)]:
        raise Overloaded(f"these models have stopped: {listing(stopped)}")


@router.get("/health/live")
async def live() -> Health:
    """The event loop answers."""
    return Health(status="live")


@router.get("/health/ready", responses={503: ModelRoute.errors.documented[503]})
async def ready(request: Request) -> Health:
    """Every model is warmed up, and its workers are running."""
    check_workers(request)
    return Health(status="ready")


@guarded.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
async def metrics(request: Request) -> Response:
    """For Prometheus."""
    WAITING.clear()
    for model in registry_of(request):
        WAITING.labels(model.name).set(sum(queue.waiting for queue in model.queues))
    return Response(generate_latest(), media_type=CONTENT_TYPE_LATEST)


router.include_router(guarded)
