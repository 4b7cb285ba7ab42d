"""What an image bundle says about itself, and the files that it holds."""

from typing import Literal

from pydantic import BaseModel, PositiveInt

GENERATOR = "generator.onnx"
ROW = "row.onnx"
CLASSIFIER = "classifier.onnx"
NORMS = "norms.npz"

NetworkName = Literal["pixelcnn", "pixelrnn", "gan", "cnn", "p4"]


class ImageSpec(BaseModel):
    network: NetworkName
    height: PositiveInt
    width: PositiveInt
    channels: PositiveInt
    labels: list[str]

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.height, self.width, self.channels
