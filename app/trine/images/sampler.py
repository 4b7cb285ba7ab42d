"""An image model: seeds and labels in, PNG files out."""

import base64
import io
import re
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from trine.errors import InvalidInput, listing
from trine.images import png
from trine.images.networks import Draw, Drawn, Gan, PixelNetwork
from trine.images.schemas import (
    MOST_IMAGES,
    LabelledRequest,
    SampledImage,
    SampleReply,
    SampleRequest,
)
from trine.images.spec import ROW, ImageSpec
from trine.runtime.arrays import Array
from trine.runtime.batching import Batcher
from trine.runtime.bundle import Bundle
from trine.runtime.model import Model
from trine.runtime.schemas import Example
from trine.runtime.sessions import Runtime


@dataclass(frozen=True)
class Samples:
    model: str
    seed: int
    labels: list[str]
    drawn: Sequence[Drawn]

    @property
    def images(self) -> list[Array]:
        return [each.pixels for each in self.drawn]

    def _files(self) -> Iterator[tuple[bytes, str]]:
        for each, label in zip(self.drawn, self.labels, strict=True):
            yield each.file or png.encode(each.pixels), label

    def as_reply(self) -> SampleReply:
        images = [
            SampledImage(png=base64.b64encode(file).decode(), label=label)
            for file, label in self._files()
        ]
        return SampleReply(model=self.model, seed=self.seed, images=images)

    def as_grid(self) -> bytes:
        return png.encode(png.grid(self.images))

    def as_zip(self) -> bytes:
        """A folder for each class, as training reads them."""
        file, folders = io.BytesIO(), dict[str, str]()
        for label in dict.fromkeys(self.labels):
            name = re.sub(r"[^\w -]", "_", label).strip() or "_"
            while name.casefold() in map(str.casefold, folders.values()):
                name += "_"
            folders[label] = name
        with zipfile.ZipFile(file, "w") as archive:
            for place, (image, label) in enumerate(self._files()):
                archive.writestr(f"{folders[label]}/{place:05}.png", image)
        return file.getvalue()


class Sampler(Model):
    queue: Batcher[Draw, Drawn]

    def __init__(self, bundle: Bundle, runtime: Runtime) -> None:
        super().__init__(bundle)
        self.spec = bundle.spec(ImageSpec)
        network = (
            Gan(bundle.folder, runtime)
            if self.spec.network == "gan"
            else PixelNetwork(bundle.folder / ROW, self.spec, runtime)
        )
        self.device = network.device
        network([Draw(0, 0, 0)])

        def run(draws: list[Draw]) -> list[Drawn]:
            pairs = zip(draws, network(draws), strict=True)
            return [
                x._replace(file=png.encode(x.pixels)) if draw.as_file else x for draw, x in pairs
            ]

        self.queue = Batcher(
            run,
            cost=lambda _: 1,
            budget=network.batch,
            capacity=4 * MOST_IMAGES,
            workers=runtime.workers,
            name=self.name,
            gather=network.batch if isinstance(network, Gan) else 0,
        )

    def example(self) -> Example:
        label = self.spec.labels[0]
        return Example(
            path="/v1/images/sample",
            body={"model": self.name, "count": 4, "seed": 7, "label": label},
        )

    def _label_index(self, label: int | str) -> int | None:
        labels = self.spec.labels
        if isinstance(label, int):
            return label if 0 <= label < len(labels) else None
        if label in labels:
            return labels.index(label)
        folded = [name.casefold() for name in labels]
        return folded.index(label.casefold()) if folded.count(label.casefold()) == 1 else None

    def fits(self, request: LabelledRequest) -> bool:
        return request.label is None or self._label_index(request.label) is not None

    def classes(self, label: int | str | None) -> list[int]:
        """The one that is named, or else all."""
        labels = self.spec.labels
        if label is None:
            return list(range(len(labels)))
        if (index := self._label_index(label)) is None:
            raise InvalidInput(
                f"label: {self.name} has no class {listing([repr(label)])}; use an index "
                f"from 0 to {len(labels) - 1} or one of: {listing(labels)}"
            )
        return [index]

    async def draw(self, draws: Sequence[Draw]) -> list[Drawn]:
        """In parts, so that a long request does not fill the queue against others."""
        drawn: list[Drawn] = []
        for start in range(0, len(draws), MOST_IMAGES):
            drawn += await self.queue.run(draws[start : start + MOST_IMAGES])
        return drawn

    def samples(self, seed: int, draws: Sequence[Draw], drawn: Sequence[Drawn]) -> Samples:
        labels = [self.spec.labels[draw.label] for draw in draws]
        return Samples(self.name, seed, labels, drawn)

    async def sample(self, request: SampleRequest, *, as_files: bool = False) -> Samples:
        draws = self.draws(request, seed := request.drawn_seed())
        draws = [draw._replace(as_file=True) for draw in draws] if as_files else draws
        return self.samples(seed, draws, await self.draw(draws))

    def draws(self, request: SampleRequest, seed: int) -> list[Draw]:
        classes, count = self.classes(request.label), request.count
        draws = [
            Draw(seed, place, classes[(seed + place) % len(classes)], request.temperature)
            for place in range(count)
        ]
        if (end := request.end_seed) is not None:
            if self.spec.network != "gan":
                raise InvalidInput(f"end_seed: only a GAN interpolates, and {self.name} is none")
            draws = [
                draws[0]._replace(towards=(end, at / max(count - 1, 1))) for at in range(count)
            ]
        return draws
