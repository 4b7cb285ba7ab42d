"""Runs the exported image networks on a batch."""

import math
import threading
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from trine.images.mixture import COMPONENTS, log_probability
from trine.images.spec import CLASSIFIER, GENERATOR, ImageSpec
from trine.runtime.arrays import Array
from trine.runtime.buffers import BoundRun, Buffer
from trine.runtime.cores import shared_cores
from trine.runtime.onnx_graph import MemoryModel
from trine.runtime.sessions import Runtime
from trine.runtime.unrolling import unrolled

DRAWN = "pixels", "mixtures"
UNKNOWN = -1  # in place of a level: the pixel is to be drawn


class Draw(NamedTuple):
    """One image. Its noise depends on the seed and its place in the request, and nothing else."""

    seed: int
    place: int
    label: int
    temperature: float = 1.0
    known: Array | None = None  # [h, w, channels] of levels to keep, or UNKNOWN
    towards: tuple[int, float] | None = None  # another seed, and the share of the way to it
    as_file: bool = False  # the worker writes its PNG too, which spares the event loop

    def generator(self) -> np.random.Generator:
        return np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=[self.place]))


class Drawn(NamedTuple):
    pixels: Array  # [h, w, channels] uint8
    bits: Array | None = None  # [h, w]: −log₂ p of each pixel, for each channel, if any was known
    file: bytes | None = None


def centred(pixels: Array) -> Array:
    """uint8 [count, h, w, channels] → float32 [count, channels, h, w], from −1 to 1."""
    return np.asarray(pixels.transpose(0, 3, 1, 2) / np.float32(127.5) - 1)


class Classifier:
    def __init__(self, folder: Path, runtime: Runtime) -> None:
        self._session = runtime.open(folder / CLASSIFIER, callers=runtime.workers)
        self.device = runtime.device
        self.batch = 256 if self.device == "cuda" else 32

    def __call__(self, images: Sequence[Array]) -> list[Array]:
        """Each image's probabilities."""
        return list(self._session.outputs({"images": centred(np.stack(images))})[0])


class Gan:
    def __init__(self, folder: Path, runtime: Runtime) -> None:
        self._session = runtime.open(folder / GENERATOR, callers=runtime.workers)
        self.device = runtime.device
        self.batch = 256 if self.device == "cuda" else 32
        self._latent_width = self._session.get_inputs()[0].shape[1]

    def __call__(self, draws: Sequence[Draw]) -> list[Drawn]:
        noise = np.stack([self._noise(draw) for draw in draws])
        images = self.generate(noise, np.array([draw.label for draw in draws], np.int64))
        pixels = np.rint((images + 1) * 127.5).astype(np.uint8)
        return [Drawn(each) for each in pixels.transpose(0, 2, 3, 1)]

    def generate(self, noise: Array, labels: Array) -> Array:
        """[count, channels, height, width], from −1 to 1."""
        return self._session.outputs({"noise": noise, "labels": labels})[0]

    def _noise(self, draw: Draw) -> Array:
        noise = draw.generator().standard_normal(self._latent_width, np.float32)
        if draw.towards and draw.towards[0] != draw.seed:
            # A quarter circle keeps the variance that the generator was trained on.
            seed, angle = draw.towards[0], draw.towards[1] * math.pi / 2
            noise = math.cos(angle) * noise + math.sin(angle) * self._noise(Draw(seed, 0, 0))
        return np.asarray(noise * draw.temperature, np.float32)


class PixelNetwork:
    """A PixelCNN or PixelRNN. One run draws one row, from the state that the row above left."""

    def __init__(self, row: Path | MemoryModel, spec: ImageSpec, runtime: Runtime) -> None:
        self.device, self.batch, self._spec = runtime.device, 64 if runtime.replays else 16, spec
        model = MemoryModel.read(row) if isinstance(row, Path) else row
        if runtime.replays:
            model = replace(model, proto=unrolled(model.proto, spec.width, {"count": self.batch}))
        self._session = runtime.open(model, callers=runtime.workers, steps=True)
        self._cores = shared_cores(runtime.threads)
        self._fixed = self._bound(self.batch) if runtime.replays else None
        # Fixed buffers hold one batch's states from its first row to its last.
        self._turn = threading.Lock() if self._fixed else nullcontext()

    def _bound(self, count: int) -> list[BoundRun]:
        """Runs for the first row, odd rows and even rows. The states stay on the device."""

        def buffers(values: Sequence[Any]) -> dict[str, Buffer]:
            return {
                each.name: Buffer.zeros(
                    tuple(count if size == "count" else size for size in each.shape),
                    np.int64 if "int64" in each.type else np.float32,
                    self.device,
                )
                for each in values
            }

        inputs, outputs = self._session.get_inputs(), self._session.get_outputs()
        states = [each for each in inputs if each.name.startswith("state.")]
        given, drawn = buffers(inputs), buffers([x for x in outputs if x.name in DRAWN])
        even, odd = buffers(states), buffers(states)
        return [
            BoundRun(self._session, given | above, drawn | {f"{x}.next": below[x] for x in below})
            for above, below in (({}, even), (even, odd), (odd, even))
        ]

    def __call__(self, draws: Sequence[Draw]) -> list[Drawn]:
        batch, blank = [*draws], np.full(self._spec.shape, UNKNOWN)
        noise = [self._noise(draw) for draw in draws]
        if self._fixed:
            # cuBLAS sums in an order that depends on the batch size, and one pixel rounded the
            # other way changes the rest of its image. So the size is always the same.
            batch += batch[:1] * (self.batch - len(draws))
            noise += noise[:1] * (self.batch - len(draws))
        labels = np.array([draw.label for draw in batch], np.int64)
        known = np.stack([blank if draw.known is None else draw.known for draw in batch])
        with self._turn:
            pixels, mixtures = self.run(labels, known, np.stack(noise))
        per_bit = -math.log(2) * self._spec.channels
        return [
            Drawn(
                levels.astype(np.uint8),
                None if draw.known is None else log_probability(np, mixture, levels) / per_bit,
            )
            for draw, levels, mixture in zip(draws, pixels, mixtures, strict=False)
        ]

    def run(self, labels: Array, known: Array, noise: Array) -> tuple[Array, Array]:
        """Levels [count, h, w, channels], and each pixel's mixture given those before it."""
        # The graph works on [width, count, ...], since it scans along the first axis.
        known, noise = (
            np.ascontiguousarray(each.transpose(1, 2, 0, 3), np.float32) for each in (known, noise)
        )
        first, odd, even = self._fixed or self._bound(len(labels))
        rows, mixtures = [], []
        for row in range(self._spec.height):
            feed = {
                "labels": labels,
                "row": np.array(row),
                "known": known[row],
                "noise": noise[row],
            }
            with self._cores:
                pixels, mixture = (odd if row % 2 else even if row else first)(feed, *DRAWN)
            rows.append(pixels)
            mixtures.append(mixture)
        return np.stack(rows).transpose(2, 0, 1, 3), np.stack(mixtures).transpose(2, 0, 1, 3)

    def _noise(self, draw: Draw) -> Array:
        """For each pixel, Gumbel noise that picks a component, then a logistic variate a channel.

        Scaling both by T divides the logits by T and multiplies the components' widths by it.
        """
        generator, (height, width, channels) = draw.generator(), self._spec.shape
        picks = generator.gumbel(size=(height, width, COMPONENTS))
        noise = np.concatenate([picks, generator.logistic(size=(height, width, channels))], axis=2)
        return (noise * draw.temperature).astype(np.float32)
