"""The image route."""

from fastapi import Request, Response

from trine.api.routing import model_router, registry_of
from trine.images.sampler import Sampler
from trine.images.schemas import SampleReply, SampleRequest
from trine.runtime.offload import offload

PNG = "image/png"
INLINE_IMAGES = 16

router = model_router("images")


@router.post("/images/sample", response_model=SampleReply, responses={200: {"content": {PNG: {}}}})
async def sample_images(body: SampleRequest, request: Request) -> SampleReply | Response:
    """Draw images. With `Accept: image/png`, the reply is one grid and `X-Seed` has the seed."""
    model = registry_of(request).select(Sampler, body.model, lambda each: each.fits(body))
    samples = await model.sample(body)
    inline = body.count <= INLINE_IMAGES
    if request.headers.get("accept", "").lower().startswith(PNG):
        grid = await offload(samples.as_grid, inline=inline)
        return Response(grid, headers={"X-Seed": str(samples.seed)}, media_type=PNG)
    return await offload(samples.as_reply, inline=inline)
