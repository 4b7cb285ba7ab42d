"""An image model: seeds and labels in, PNG files out."""

import base64
import secrets
from dataclasses import dataclass

from trine.errors import InvalidInput, listing
from trine.images import png
from trine.images.networks import NETWORKS, Draw
from trine.images.schemas import MOST_IMAGES, SampledImage, SampleReply, SampleRequest
from trine.images.spec import ImageSpec
from trine.runtime.bundle import Bundle
from trine.runtime.model import Example, Model
from trine.runtime.onnx_graph import Array
from trine.runtime.queues import Batcher
from trine.runtime.sessions import Runtime


@dataclass(frozen=True)
class Samples:
    model: str
    seed: int
    labels: list[str]
    images: list[Array]

    def as_reply(self) -> SampleReply:
        images = [
            SampledImage(png=base64.b64encode(png.encode(image)).decode(), label=label)
            for image, label in zip(self.images, self.labels, strict=True)
        ]
        return SampleReply(model=self.model, seed=self.seed, images=images)

    def as_grid(self) -> bytes:
        return png.encode(png.grid(self.images))


class Sampler(Model):
    queue: Batcher[Draw, Array]

    def __init__(self, bundle: Bundle, runtime: Runtime) -> None:
        super().__init__(bundle)
        self.spec = bundle.spec(ImageSpec)
        network = NETWORKS[self.spec.network](bundle.folder, self.spec, runtime)
        self.device = network.device
        network.sample([Draw(0, 0, 0)])
        self.queue = Batcher(
            lambda draws: list(network.sample(draws)),
            cost=lambda _: 1,
            budget=network.batch,
            capacity=4 * MOST_IMAGES,
            workers=runtime.workers,
            name=self.name,
        )

    def example(self) -> Example:
        label = self.spec.labels[0]
        return Example(
            path="/v1/images/sample",
            body={"model": self.name, "count": 4, "seed": 7, "label": label},
        )

    def label_index(self, label: int | str) -> int | None:
        labels = self.spec.labels
        if isinstance(label, int):
            return label if 0 <= label < len(labels) else None
        if label in labels:
            return labels.index(label)
        folded = [name.casefold() for name in labels]
        return folded.index(label.casefold()) if folded.count(label.casefold()) == 1 else None

    def fits(self, request: SampleRequest) -> bool:
        return request.label is None or self.label_index(request.label) is not None

    async def sample(self, request: SampleRequest) -> Samples:
        labels = self.spec.labels
        seed = secrets.randbits(32) if request.seed is None else request.seed
        if request.label is None:
            classes = [(seed + place) % len(labels) for place in range(request.count)]
        elif (index := self.label_index(request.label)) is not None:
            classes = [index] * request.count
        else:
            raise InvalidInput(
                f"label: {self.name} has no class {listing([repr(request.label)])}; use an index "
                f"from 0 to {len(labels) - 1} or one of: {listing(labels)}"
            )
        images = await self.queue.run([Draw(seed, *each) for each in enumerate(classes)])
        return Samples(self.name, seed, [labels[index] for index in classes], images)
