"""A recurrent language model: hᵗ = F(xᵗ, hᵗ⁻¹), with an LSTM (Hochreiter and Schmidhuber 1997)."""

import torch
from torch import Tensor, nn

from trine.text.spec import Architecture
from trine_training.text.transformer import TextNetwork, norm


def as_recurrent(shape: Architecture) -> Architecture:
    # An LSTM adds at most 1 to each feature, which could not outweigh a scaled-up embedding.
    state = {"heads": 1, "head_width": shape.width, "embedding_scale": 1.0}
    return shape.model_copy(update={"recurrent": True, "positions": "none", **state})


class Recurrent(TextNetwork):
    """Each layer is x + LSTM(norm(x)). `trine.text.network` has the equations of one step."""

    def __init__(self, shape: Architecture, dropout: float = 0.0) -> None:
        super().__init__(shape, dropout)
        layers = range(shape.decoder_layers)
        self.norms = nn.ModuleList(norm(shape) for _ in layers)
        self.cells = nn.ModuleList(
            nn.LSTM(shape.width, shape.width, batch_first=True) for _ in layers
        )
        self.decoder_norm = norm(shape)

    def hidden(self, source: Tensor, previous: Tensor) -> Tensor:
        x = self.drop(self.look_up(previous))
        for before, cell in zip(self.norms, self.cells, strict=True):
            # Autocast would give cuDNN float16, whose small gradients vanish.
            with torch.autocast(x.device.type, enabled=False):
                x = x + self.drop(cell(before(x))[0])
        normed: Tensor = self.decoder_norm(x)
        return normed

    def tensors(self) -> dict[str, Tensor]:
        own = self.state_dict()
        tensors = {name: own[name] for name in own if not name.startswith(("norms", "cells"))}
        for at in range(len(self.cells)):
            cell, layer = f"cells.{at}", f"decoder.{at}"
            matrices = [own[f"{cell}.weight_{side}_l0"] for side in ("ih", "hh")]
            tensors[f"{layer}.gates.weight"] = torch.cat(matrices, dim=1)
            tensors[f"{layer}.gates.bias"] = own[f"{cell}.bias_ih_l0"] + own[f"{cell}.bias_hh_l0"]
            tensors |= {f"{layer}.norm.{x}": own[f"norms.{at}.{x}"] for x in ("weight", "bias")}
        return tensors
