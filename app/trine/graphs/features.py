"""Raw node values to network inputs. Training fits this, and the bundle carries it."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
from pydantic import BaseModel

from trine.errors import InvalidInput, listing
from trine.runtime.onnx_graph import Array

FARTHEST = 1e6  # scaled values are held within this, so that no sum can overflow
VECTOR_NAMES = ("x", "features")


def is_sparse(x: Array) -> bool:
    """Many columns that are mostly zero, like a bag of words."""
    return bool(x.shape[1] >= 100 and np.count_nonzero(x) < x.size / 5)


class Features(BaseModel):
    """One entry of each list for each value in a row of `x`."""

    columns: list[str]  # a one-hot column is named `attribute=value`
    categories: list[str] = []  # the attributes that are one-hot
    fill: list[float]  # stands in for a blank
    required: list[str]  # attributes that a node must give; the others may be left out
    mean: list[float] | None = None
    scale: list[float] | None = None
    unit_rows: bool = False  # scale each row to sum to 1, as suits word counts

    @classmethod
    def fit(cls, columns: Sequence[str], raw: Array, categories: Sequence[str] = ()) -> Self:
        """raw: [nodes, columns], with NaN for a blank. No column may be wholly blank."""
        blank = np.isnan(raw)
        flags = ((raw == 0) | (raw == 1) | blank).all(axis=0)
        fill = np.zeros(len(columns))
        fill[~flags] = np.nanmedian(raw[:, ~flags], axis=0)
        filled = np.where(blank, fill.astype(np.float32), raw)
        counts = is_sparse(filled) and bool(filled.min() >= 0)
        optional = flags | blank.any(axis=0) | counts
        required = [name for name, free in zip(columns, optional, strict=True) if not free]
        required += categories
        fitted = cls(
            columns=list(columns),
            categories=list(categories),
            fill=fill.tolist(),
            required=required,
            unit_rows=counts,
        )
        if not counts and not flags.all():
            spread = filled.std(axis=0, dtype=np.float64)
            fitted.mean = np.where(flags, 0, filled.mean(axis=0, dtype=np.float64)).tolist()
            fitted.scale = np.where(flags | (spread == 0), 1, spread).tolist()
        return fitted

    @property
    def width(self) -> int:
        """Of the network's input. Nodes without features all get a single 1."""
        return max(1, len(self.columns))

    def scaled(self, raw: Array) -> Array:
        if raw.shape[1] != len(self.columns):
            raise InvalidInput(
                f"x: rows have {raw.shape[1]} values, and the model takes {len(self.columns)}: "
                f"{listing(self.columns)}"
            )
        if not self.columns:
            return np.ones((len(raw), 1), np.float32)
        x = np.where(blank, np.array(self.fill), raw) if (blank := np.isnan(raw)).any() else raw
        if self.mean is not None:
            x = (x - np.array(self.mean)) / np.array(self.scale)
        scaled: Array = np.clip(x, -FARTHEST, FARTHEST).astype(np.float32, copy=False)
        if self.unit_rows:
            scaled /= np.maximum(np.abs(scaled).sum(axis=1, keepdims=True), 1e-12)
        return scaled

    @cached_property
    def _places(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.columns)}

    def knows(self, attribute: str) -> bool:
        return attribute in self._places or attribute in self.categories

    def from_attributes(self, nodes: Sequence[Mapping[str, Any]]) -> Array:
        """Raw rows from node-link attributes. Unknown names are ignored, and null is a blank."""
        raw = np.full((len(nodes), len(self.columns)), np.nan, np.float32)
        places, recognised = self._places, not self.columns
        for index, node in enumerate(nodes):
            if missing := [name for name in self.required if name not in node]:
                raise InvalidInput(
                    f"nodes[{index}]: lacks the attributes {listing(missing)}; give them, or all "
                    f"{len(self.columns)} values as a list named `x`"
                )
            for name, value in node.items():
                if name in places and value is not None:
                    if not isinstance(value, int | float) or not abs(value) < 3e38:
                        raise InvalidInput(f"nodes[{index}].{name}: should be a finite number")
                    raw[index, places[name]] = value
                elif name in self.categories and value is not None:
                    if f"{name}={value}" not in places:
                        known = (each for each in self.columns if each.startswith(f"{name}="))
                        raise InvalidInput(f"nodes[{index}].{name}: should be in {listing(known)}")
                    raw[index, places[f"{name}={value}"]] = 1
                else:
                    continue
                recognised = True
        if not recognised:
            raise InvalidInput(
                f"nodes: none has an attribute that the model uses; give {listing(self.columns)}, "
                f"or all {len(self.columns)} values as a list named `x`"
            )
        return raw
