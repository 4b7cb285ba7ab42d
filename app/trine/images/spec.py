"""What an image bundle says about itself, and the files that it holds."""

from typing import Literal

from pydantic import BaseModel, PositiveInt

GENERATOR = "generator.onnx"
ROW = "row.onnx"


class ImageSpec(BaseModel):
    network: Literal["pixelcnn", "gan"]
    height: PositiveInt
    width: PositiveInt
    channels: PositiveInt
    labels: list[str]
