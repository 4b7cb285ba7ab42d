"""What a model that knows each image's likelihood can do besides sampling: score and complete."""

import math
from collections.abc import Sequence

import numpy as np

from trine.errors import InvalidInput, TooLarge
from trine.images import png
from trine.images.anomaly import Norms
from trine.images.decoding import fitted, uploaded, uploaded_pixels
from trine.images.mixture import log_sum_exp
from trine.images.networks import UNKNOWN, Draw, Drawn
from trine.images.sampler import Sampler, Samples
from trine.images.schemas import CompleteRequest, Score, ScoreReply, ScoreRequest
from trine.images.spec import NORMS
from trine.runtime.arrays import Array
from trine.runtime.bundle import Bundle
from trine.runtime.offload import offload
from trine.runtime.sessions import Runtime

CANDIDATES = 8  # for each completed image
MOST_PASSES = 20_000  # images × classes in one request
WHITE_BITS = 16


class DensityModel(Sampler):
    def __init__(self, bundle: Bundle, runtime: Runtime) -> None:
        known = NORMS in bundle.manifest.files
        self._norms = Norms.load(bundle.folder / NORMS) if known else None
        super().__init__(bundle, runtime)

    async def score(self, request: ScoreRequest) -> ScoreReply:
        classes = self.classes(request.label)
        if len(request.images) * len(classes) > MOST_PASSES:
            raise TooLarge(f"images × classes are over the limit of {MOST_PASSES:,}; give `label`")
        images = await offload(
            lambda: uploaded_pixels(request.images, self.spec.shape), inline=False
        )
        scores = await self.scores(images, classes, heat_maps=request.heat_map)
        return ScoreReply(model=self.name, scores=scores)

    async def scores(
        self, images: Sequence[Array], classes: list[int], *, heat_maps: bool = False
    ) -> list[Score]:
        """p(x) is the mean of p(x | class). The anomaly and heat map take the likeliest class."""

        def score(image: Array, drawn: Sequence[Drawn]) -> Score:
            bits = np.stack([_bits(each) for each in drawn], dtype=np.float64)
            nats = bits.mean(axis=(1, 2)) * image.size * math.log(2)
            mixed = (math.log(len(nats)) - log_sum_exp(np, -nats)) / image.size / math.log(2)
            best = bits[nats.argmin()]
            anomaly = float(self._norms.scores(image[None], best[None])[0]) if self._norms else None
            heat = (best[..., None] * 255 / WHITE_BITS).clip(0, 255).astype(np.uint8)
            return Score(
                bits_per_dim=round(float(mixed), 5),
                anomaly=None if anomaly is None else round(anomaly, 4),
                anomalous=None if anomaly is None else anomaly > 1,
                heat_map=png.in_base64(heat) if heat_maps else None,
            )

        async def part(some: Sequence[Array]) -> list[Score]:
            drawn = await self.draw([Draw(0, 0, label, known=x) for x in some for label in classes])
            groups = zip(some, _in_groups(drawn, len(classes)), strict=True)
            return await offload(lambda: [score(*each) for each in groups], inline=False)

        step = max(1, 512 // len(classes))
        parts = [await part(images[at : at + step]) for at in range(0, len(images), step)]
        return [score for each in parts for score in each]

    async def complete(self, request: CompleteRequest) -> Samples:
        """A pixel is drawn without sight of those after it. So of several candidates, the one
        wins under which the kept pixels are likeliest."""
        seed, classes = request.drawn_seed(), self.classes(request.label)
        known = await offload(lambda: self._known(request), inline=False)
        kept = known[..., 0] != UNKNOWN

        def surprise(drawn: Drawn) -> float:
            return float(_bits(drawn)[kept].sum())

        labels = [classes[(seed + place) % len(classes)] for place in range(request.count)]
        if len(classes) > 1 and kept.any():
            trials = await self.draw([Draw(seed, 0, label, known=known) for label in classes])
            labels = [classes[int(np.argmin([*map(surprise, trials)]))]] * request.count
        draws = [
            Draw(seed, place * CANDIDATES + at, label, request.temperature, known)
            for place, label in enumerate(labels)
            for at in range(CANDIDATES)
        ]
        groups = _in_groups(await self.draw(draws), CANDIDATES)
        return self.samples(seed, draws[::CANDIDATES], [min(each, key=surprise) for each in groups])

    def _known(self, request: CompleteRequest) -> Array:
        height, width, _ = self.spec.shape
        (image,) = uploaded([request.image], "image")
        (mask,) = uploaded([request.mask], "mask", backdrop="black")
        for name, each in (("image", image), ("mask", mask)):
            if each.size != (width, height):
                raise InvalidInput(
                    f"{name}: should be {width} × {height} pixels, so that kept ones stay exact"
                )
        repainted = fitted(mask, (height, width, 1)) > 127
        return np.where(repainted, UNKNOWN, fitted(image, self.spec.shape).astype(np.int16))


def _bits(drawn: Drawn) -> Array:
    assert drawn.bits is not None
    return drawn.bits


def _in_groups(drawn: list[Drawn], size: int) -> list[list[Drawn]]:
    return [drawn[at : at + size] for at in range(0, len(drawn), size)]
