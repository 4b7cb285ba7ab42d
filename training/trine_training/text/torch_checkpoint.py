"""Reads a `pytorch_model.bin` for `trine pull`, with PyTorch's weights-only loader."""

import pickle
from pathlib import Path

import torch
from safetensors.torch import save_file

from trine.errors import InvalidBundle


def to_safetensors(source: Path, target: Path) -> None:
    try:
        state = torch.load(source, map_location="cpu", weights_only=True)
        tensors = {name: value.float().contiguous().clone() for name, value in state.items()}
    except pickle.UnpicklingError, RuntimeError, EOFError, AttributeError, OSError:
        raise InvalidBundle(f"{source.name} is damaged, or holds more than tensors") from None
    save_file(tensors, target)
