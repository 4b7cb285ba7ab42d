"""Serves a class for each image."""

import numpy as np

from trine.images import png
from trine.images.decoding import uploaded_pixels
from trine.images.networks import Classifier
from trine.images.schemas import MOST_IMAGES, ImageClassifyRequest
from trine.images.spec import ImageSpec
from trine.runtime.arrays import Array
from trine.runtime.batching import Batcher
from trine.runtime.bundle import Bundle
from trine.runtime.model import Model
from trine.runtime.offload import offload
from trine.runtime.predictions import ClassifyReply, predictions_of
from trine.runtime.schemas import Example
from trine.runtime.sessions import Runtime


class ImageClassifier(Model):
    queue: Batcher[Array, Array]

    def __init__(self, bundle: Bundle, runtime: Runtime) -> None:
        super().__init__(bundle)
        self.spec, network = bundle.spec(ImageSpec), Classifier(bundle.folder, runtime)
        self.device = network.device
        network([np.zeros(self.spec.shape, np.uint8)])
        self.queue = Batcher(
            network,
            cost=lambda _: 1,
            budget=network.batch,
            capacity=8 * MOST_IMAGES,
            workers=runtime.workers,
            name=self.name,
        )

    def example(self) -> Example:
        blank = png.in_base64(np.zeros(self.spec.shape, np.uint8))
        return Example(path="/v1/images/classify", body={"model": self.name, "images": [blank]})

    async def classify(self, request: ImageClassifyRequest) -> ClassifyReply:
        images = await offload(
            lambda: uploaded_pixels(request.images, self.spec.shape), inline=False
        )
        rows = await self.queue.run(images)
        predictions = predictions_of(np.stack(rows), self.spec.labels) if rows else []
        return ClassifyReply.model_construct(model=self.name, predictions=predictions)
