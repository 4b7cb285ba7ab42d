"""The bodies of the image routes."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, StrictInt

from trine.runtime.schemas import ModelReply, ModelRequest, Seed, SeededRequest

MOST_IMAGES = 1024
MOST_ZIPPED = 10_000
MOST_COMPLETIONS = 64

# Two 28 × 28 PNG files: a grey square on black, and a mask that is white below the middle.
SQUARE = (
    "iVBORw0KGgoAAAANSUhEUgAAABwAAAAcCAAAAABXZoBIAAAAIklEQVR42mNgGEqAEUItQBNOYGBgYGBgwqdzVHIw"
    "Sg4tAACmXAEgAnQqfgAAAABJRU5ErkJggg=="
)
LOWER_HALF = (
    "iVBORw0KGgoAAAANSUhEUgAAABwAAAAcAQAAAABaduI5AAAAGElEQVR42mNgoAZg/M/A8JGJgYGBgRICAIc9Agx4"
    "3SXIAAAAAElFTkSuQmCC"
)


def _example(**body: Any) -> ConfigDict:
    return ConfigDict(json_schema_extra={"examples": [body]})


class LabelledRequest(ModelRequest):
    label: StrictInt | str | None = Field(
        default=None, description="A class's name or index. Left out, all classes are covered."
    )


class DrawRequest(LabelledRequest, SeededRequest):
    temperature: float = Field(
        default=1, ge=0, le=2, description="Lower is plainer and less varied."
    )


class SampleRequest(DrawRequest):
    model_config = _example(model="fashion-gan", count=4, seed=7, label="Sneaker")
    most_bytes = 2**20

    count: int = Field(
        default=1, ge=1, le=MOST_ZIPPED, description=f"Over {MOST_IMAGES}, as a ZIP."
    )
    end_seed: Seed | None = Field(
        default=None, description="A GAN's images then pass from `seed`'s first to this one's."
    )


class CompleteRequest(DrawRequest):
    model_config = _example(model="fashion-pixelcnn", image=SQUARE, mask=LOWER_HALF, label="Bag")

    image: str = Field(description="An image file in base64, of the model's size.")
    mask: str = Field(description="Likewise. White is repainted.")
    count: int = Field(default=1, ge=1, le=MOST_COMPLETIONS)


Uploads = Annotated[
    list[str], Field(max_length=MOST_IMAGES, fail_fast=True, description="Image files in base64.")
]


class ScoreRequest(LabelledRequest):
    model_config = _example(model="fashion-pixelcnn", images=[SQUARE])

    images: Uploads
    heat_map: bool = False


class ImageClassifyRequest(ModelRequest):
    model_config = _example(model="rotated-digits", images=[SQUARE])

    images: Uploads


class SampledImage(BaseModel):
    png: str = Field(description="A PNG file in base64.")
    label: str


class SampleReply(ModelReply):
    seed: int
    images: list[SampledImage]


class Score(BaseModel):
    bits_per_dim: float
    anomaly: float | None = Field(description="Higher is stranger. Null from a bundle of format 1.")
    anomalous: bool | None = Field(description="`anomaly` is over 1, as 1% of normal images are.")
    heat_map: str | None = Field(
        default=None, description="A PNG file in base64. White is 16 bits of surprise or more."
    )


class ScoreReply(ModelReply):
    scores: list[Score]
