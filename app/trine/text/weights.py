"""Reading a safetensors file one tensor at a time, so that it is never in memory whole."""

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
from safetensors import safe_open

from trine.runtime.arrays import Array
from trine.text.derived import Derived
from trine.text.quantizing import quantize, quantize_to_panels


class Weights:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._halved: dict[str, Array] = {}
        self._derived = Derived(path)
        with safe_open(path, "numpy") as tensors:
            self.shapes = {x: tuple(tensors.get_slice(x).get_shape()) for x in tensors.keys()}  # noqa: SIM118

    def __contains__(self, name: str) -> bool:
        return name in self.shapes

    def __getitem__(self, name: str) -> Array:
        # Opened anew each time: the pages of an open mapping count as resident memory.
        with safe_open(self.path, "numpy") as tensors:
            tensor: Array = tensors.get_tensor(name)
        return tensor

    def stacked(self, layers: Mapping[str, list[str]], kinds: Iterable[str]) -> dict[str, Array]:
        """Each of our layers from the checkpoint's layers that it joins."""
        return {
            f"{name}.{kind}": np.concatenate([self[f"{part}.{kind}"] for part in parts])
            for kind in kinds
            for name, parts in layers.items()
        }

    def halved(self, name: str) -> Array:
        """A tensor as float16: the same array for every caller."""
        if name not in self._halved:
            (self._halved[name],) = self._derived.arrays(
                [f"{name}.half"], lambda: [self[name].astype(np.float16)]
            )
        return self._halved[name]

    def quantized(self, name: str) -> Sequence[Array]:
        """A matrix's 8-bit levels [inputs, outputs], and their steps."""
        return self._derived.arrays(
            [f"{name}.levels", f"{name}.steps"], lambda: quantize(self[name])
        )

    def in_panels(self, name: str, panel: int) -> Sequence[Array]:
        """Likewise for compiled products."""
        names = [f"{name}.panels-of-{panel}", f"{name}.panel-steps"]
        return self._derived.arrays(names, lambda: quantize_to_panels(self[name], panel))

    def offset(self, name: str) -> int:
        """Where a tensor's bytes start: after an 8-byte length and a JSON header of that length."""
        with self.path.open("rb") as file:
            length = int.from_bytes(file.read(8), "little")
            start: int = json.loads(file.read(length))[name]["data_offsets"][0]
        return 8 + length + start
