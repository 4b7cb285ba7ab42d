"""Runs the exported image networks on a batch of seeded draws."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from trine.images.spec import GENERATOR, ROW, ImageSpec
from trine.runtime.onnx_graph import Array
from trine.runtime.sessions import Runtime, device_of


class Draw(NamedTuple):
    """One image. Its noise depends on the seed and its place in the request, and nothing else."""

    seed: int
    place: int
    label: int

    def generator(self) -> np.random.Generator:
        return np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=[self.place]))


class Gan:
    def __init__(self, folder: Path, spec: ImageSpec, runtime: Runtime) -> None:
        self._session = runtime.open(folder / GENERATOR, callers=runtime.workers)
        self.device = device_of(self._session)
        self.batch = 256 if self.device == "cuda" else 32
        self._latent_width = self._session.get_inputs()[0].shape[1]

    def sample(self, draws: Sequence[Draw]) -> Array:
        noise = [draw.generator().standard_normal(self._latent_width, np.float32) for draw in draws]
        images = self.generate(np.stack(noise), np.array([draw.label for draw in draws], np.int64))
        pixels: Array = np.rint((images + 1) * 127.5).astype(np.uint8)
        return pixels.transpose(0, 2, 3, 1)

    def generate(self, noise: Array, labels: Array) -> Array:
        """[count, channels, height, width], from −1 to 1."""
        images: Array = self._session.run(None, {"noise": noise, "labels": labels})[0]
        return images


class PixelCnn:
    """One run of the graph draws one row of pixels, from the state that the row above left."""

    def __init__(self, folder: Path, spec: ImageSpec, runtime: Runtime) -> None:
        self._session = runtime.open(folder / ROW, callers=runtime.workers)
        self.device = device_of(self._session)
        self.batch = 64 if self.device == "cuda" else 16
        self._spec = spec
        shapes = {each.name: each.shape for each in self._session.get_inputs()}
        self._noise_width = shapes["noise"][-1]
        self._states = {name: shape for name, shape in shapes.items() if name.startswith("state.")}

    def sample(self, draws: Sequence[Draw]) -> Array:
        count = len(draws)
        if self.device == "cuda":
            # cuBLAS sums in an order that depends on the batch size, and one pixel rounded the
            # other way changes the rest of its image. So the size is always the same.
            draws = [*draws, *[draws[0]] * (self.batch - count)]
        noise = np.stack([self._noise(draw) for draw in draws])
        unknown = np.full(noise.shape[:3], -1, np.float32)
        pixels, _ = self.run(np.array([draw.label for draw in draws], np.int64), unknown, noise)
        return pixels[:count, :, :, None].astype(np.uint8)

    def mixtures(self, images: Array, labels: Array) -> Array:
        """Each pixel's mixture, given the real pixels before it: [count, h, w, 3·components]."""
        noise = np.zeros((*images.shape, self._noise_width), np.float32)
        return self.run(labels, images.astype(np.float32), noise)[1]

    def run(self, labels: Array, known: Array, noise: Array) -> tuple[Array, Array]:
        """known: [count, h, w], a grey level to keep, or −1 where the pixel is to be drawn."""
        count = len(labels)
        # The graph works on [width, count, ...], since it scans along the first axis.
        known = np.ascontiguousarray(known.transpose(1, 2, 0)[..., None])
        noise = np.ascontiguousarray(noise.transpose(1, 2, 0, 3))
        states = [
            np.zeros((width, count, depth), np.float32) for width, _, depth in self._states.values()
        ]
        wanted = ["pixels", "mixtures", *(f"{name}.next" for name in self._states)]
        rows, mixtures = [], []
        for row in range(self._spec.height):
            feed = {
                "labels": labels,
                "row": np.array(row),
                "known": known[row],
                "noise": noise[row],
            }
            feed |= zip(self._states, states, strict=True)
            pixels, mixture, *states = self._session.run(wanted, feed)
            rows.append(pixels[..., 0])
            mixtures.append(mixture)
        return np.stack(rows).transpose(2, 0, 1), np.stack(mixtures).transpose(2, 0, 1, 3)

    def _noise(self, draw: Draw) -> Array:
        """For each pixel, Gumbel noise that picks a component, then one logistic variate."""
        generator, size = draw.generator(), (self._spec.height, self._spec.width)
        picks = generator.gumbel(size=(*size, self._noise_width - 1))
        return np.concatenate([picks, generator.logistic(size=(*size, 1))], 2, dtype=np.float32)


NETWORKS: dict[str, type[Gan] | type[PixelCnn]] = {"gan": Gan, "pixelcnn": PixelCnn}
