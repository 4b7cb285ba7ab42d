"""The bodies of `/v1/images/sample`."""

from pydantic import BaseModel, ConfigDict, Field, StrictInt

from trine.runtime.model import ModelReply, ModelRequest

MOST_IMAGES = 1024


class SampleRequest(ModelRequest):
    model_config = ConfigDict(
        json_schema_extra={
            "examples": [{"model": "fashion-gan", "count": 4, "seed": 7, "label": "Sneaker"}]
        }
    )

    count: int = Field(default=1, ge=1, le=MOST_IMAGES)
    seed: int | None = Field(
        default=None, ge=0, lt=2**64, description="Left out, one is drawn and returned."
    )
    label: StrictInt | str | None = Field(
        default=None, description="A class's name or index. Left out, the classes take turns."
    )


class SampledImage(BaseModel):
    png: str = Field(description="A PNG file in base64.")
    label: str


class SampleReply(ModelReply):
    seed: int
    images: list[SampledImage]
