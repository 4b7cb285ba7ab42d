"""Pictures of an image run, in `OUT.progress`, renewed at each validation."""

from abc import abstractmethod
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from torch import nn

from trine.images import png
from trine.runtime.arrays import Array
from trine_training.recipe import Recipe

PREVIEWS = 16


class ImageRecipe[Network: nn.Module](Recipe[Network]):
    @abstractmethod
    def previews(self, network: Network) -> list[Array]:
        """Samples from the same noise each time, or none."""

    def show(self, network: Network, history: list[tuple[int, float, float]], folder: Path) -> None:
        folder.mkdir(exist_ok=True, parents=True)
        if len(history) == 1:
            for stale in folder.glob("step-*.png"):
                stale.unlink()
        steps, *series = np.array(history).T
        figure = Figure(figsize=(8, 3), layout="constrained")
        titles = "loss of a training batch", self.metric
        for axes, values, title in zip(figure.subplots(1, 2), series, titles, strict=True):
            axes.plot(steps, values, marker=".")
            axes.set(title=title, xlabel="step")
        figure.savefig(folder / "loss.png")
        if images := self.previews(network):
            (folder / f"step-{history[-1][0]:06}.png").write_bytes(png.encode(png.grid(images)))
