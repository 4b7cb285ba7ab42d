"""The size and dropout of a new network. Where none is given, they fit the data and the budget."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from trine.errors import InvalidInput
from trine.text.spec import Architecture
from trine_training.checkpoint import resumed
from trine_training.options import Run
from trine_training.text.data import END, START

HEAD_WIDTH = 64
NARROW, WIDE = 128, 256
# For each thread or GPU: tokens × weights in a second. Within a factor of two is near enough.
SPEED = {"cpu": 7e9, "cuda": 2e12}
# A network learns its data by heart from about so many epochs, unless it has this dropout.
EPOCHS, DROPOUTS = (4, 10, 25, 50), (0.0, 0.1, 0.2, 0.3)


@dataclass(frozen=True, kw_only=True)
class Sizes:
    vocabulary: int | None = None
    width: int | None = None
    encoder_layers: int | None = None
    decoder_layers: int | None = None
    dropout: float | None = None
    batch_tokens: int | None = None

    def __post_init__(self) -> None:
        if self.width and self.width % HEAD_WIDTH:
            raise InvalidInput(f"--width must be a multiple of {HEAD_WIDTH}")

    def defaulting(self, **defaults: Any) -> Self:
        return replace(self, **{k: v for k, v in defaults.items() if getattr(self, k) is None})


@dataclass(frozen=True)
class Plan:
    shape: Architecture
    dropout: float
    batch_tokens: int
    epochs: float  # that the budget allows, roughly


def plan(sizes: Sizes, vocabulary: int, tokens: int, run: Run, most_epochs: int) -> Plan:
    """tokens: of the targets, in one epoch."""
    device = run.torch_device.type
    encoder_layers, decoder_layers = sizes.encoder_layers or 0, sizes.decoder_layers or 1
    usual = int(np.clip(tokens // 100, 2048, 16384)) if device == "cuda" else 2048
    batch_tokens = sizes.batch_tokens or usual
    workers = run.team.size * (1 if device == "cuda" else run.team.threads)

    def epochs(width: int) -> float:
        weights = width * (vocabulary + 12 * width * (encoder_layers + decoder_layers))
        speed = SPEED[device] * workers / weights
        seen = run.steps * batch_tokens * run.team.size if run.steps else run.seconds * speed
        return min(seen / tokens, most_epochs)

    saved = resumed(run).get("network", {}).get("embedding.weight")
    roomy = tokens > 200_000 and epochs(WIDE) * tokens > 8e6
    width = sizes.width or (saved.shape[1] if saved is not None else WIDE if roomy else NARROW)
    width = int(run.team.leaders(width))
    # Beside much data a network is small, and learns little of it by heart.
    pressure = epochs(width) * min(1.0, 1e6 / tokens * width / WIDE)
    pressure *= 1 if encoder_layers else 2  # with no source, there is more to learn by heart
    dropout = (
        float(np.interp(pressure, EPOCHS, DROPOUTS)) if sizes.dropout is None else sizes.dropout
    )
    shape = Architecture(
        vocabulary=-(-vocabulary // 64)
        * 64,  # whole blocks, for the search of the likeliest tokens
        width=width,
        heads=width // HEAD_WIDTH,
        head_width=HEAD_WIDTH,
        feed_width=4 * width,
        encoder_layers=encoder_layers,
        decoder_layers=decoder_layers,
        norm="layer",
        norm_epsilon=1e-5,
        positions="sinusoidal",
        embedding_scale=width**0.5,
        attention_scale=HEAD_WIDTH**-0.5,
        start_token=START,
        end_token=END,
    )
    return Plan(shape, round(dropout, 2), batch_tokens, epochs(width))
