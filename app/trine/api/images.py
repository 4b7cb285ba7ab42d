"""The image routes."""

from typing import Any

from fastapi import Request, Response

from trine.api.routing import model_router, registry_of
from trine.errors import InvalidInput
from trine.images.classifier import ImageClassifier
from trine.images.density import DensityModel
from trine.images.sampler import Sampler, Samples
from trine.images.schemas import (
    MOST_IMAGES,
    CompleteRequest,
    ImageClassifyRequest,
    SampleReply,
    SampleRequest,
    ScoreReply,
    ScoreRequest,
)
from trine.runtime.offload import offload
from trine.runtime.predictions import ClassifyReply

PNG, ZIP = "image/png", "application/zip"
FILES: dict[int | str, dict[str, Any]] = {200: {"content": {PNG: {}, ZIP: {}}}}
INLINE_IMAGES = 16

router = model_router("images")


def _accepts(request: Request, kind: str) -> bool:
    return request.headers.get("accept", "").lower().startswith(kind)


async def _as_asked(samples: Samples, request: Request) -> SampleReply | Response:
    inline = len(samples.drawn) <= INLINE_IMAGES
    for kind, write in ((PNG, samples.as_grid), (ZIP, samples.as_zip)):
        if _accepts(request, kind):
            content = await offload(write, inline=inline)
            return Response(content, headers={"X-Seed": str(samples.seed)}, media_type=kind)
    return await offload(samples.as_reply, inline=inline)


@router.post("/images/sample", response_model=SampleReply, responses=FILES)
async def sample_images(body: SampleRequest, request: Request) -> SampleReply | Response:
    """Draw images. `Accept` may ask for one grid or a ZIP, and `X-Seed` then has the seed."""
    if body.count > MOST_IMAGES and not _accepts(request, ZIP):
        raise InvalidInput(f"count: over {MOST_IMAGES} images come only with `Accept: {ZIP}`")
    model = registry_of(request).select(Sampler, body.model, lambda each: each.fits(body))
    samples = await model.sample(body, as_files=not _accepts(request, PNG))
    return await _as_asked(samples, request)


@router.post("/images/complete", response_model=SampleReply, responses=FILES)
async def complete_image(body: CompleteRequest, request: Request) -> SampleReply | Response:
    """Repaint an image where its mask is white. The other pixels stay exact."""
    model = registry_of(request).select(DensityModel, body.model, lambda each: each.fits(body))
    return await _as_asked(await model.complete(body), request)


@router.post("/images/score")
async def score_images(body: ScoreRequest, request: Request) -> ScoreReply:
    """Give each image's likelihood, and how unlike the training images it is."""
    model = registry_of(request).select(DensityModel, body.model, lambda each: each.fits(body))
    return await model.score(body)


@router.post("/images/classify")
async def classify_images(body: ImageClassifyRequest, request: Request) -> ClassifyReply:
    """Give each image a class."""
    return await registry_of(request).select(ImageClassifier, body.model).classify(body)
