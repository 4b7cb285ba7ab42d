"""Raw values to network inputs. Training fits this, and the bundle carries it."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from pydantic import BaseModel

from trine.errors import InvalidInput, listing
from trine.runtime.arrays import Array

FARTHEST = 1e6  # scaled values are held within this, so that no sum can overflow
OTHER = -1  # the code of a level that training saw rarely or never


def level_of(value: object) -> str:
    """A value as a table would spell it, so that 7, 7.0 and "7" are one level."""
    if isinstance(value, bool):
        return str(value).lower()
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value).strip()


def loosely(level: str) -> str:
    """The same for spellings that differ in letter case, Unicode form or a last `.` or `.0`."""
    return re.sub(r"\.0*$", "", unicodedata.normalize("NFKC", level).casefold())


class Codes:
    """Finds a level by its exact spelling, or else by a loose one."""

    def __init__(self, levels: Sequence[str]) -> None:
        self._exact = {level: code for code, level in enumerate(levels)}
        self._loose = {loosely(level): code for level, code in reversed(self._exact.items())}

    def __getitem__(self, level: str) -> int:
        return (
            self._exact[level] if level in self._exact else self._loose.get(loosely(level), OTHER)
        )


class Features(BaseModel):
    """Describes the values of a node, an edge or a graph.

    A raw row has a number for each of `columns`; text is coded by its place in `levels`. The
    network gets the scaled numbers, then the levels one-hot, then flags for the blanks.
    """

    columns: list[str]
    dropped: dict[str, str] = {}  # columns that are not used, with the reason
    levels: dict[str, list[str]] = {}
    categories: list[str] = []  # attributes that come one-hot, in columns named `attribute=value`
    required: list[str]  # attributes that must be given; the others may be left out
    flagged: list[str] = []  # columns whose blanks get a flag
    logged: dict[str, float] = {}  # long-tailed columns become asinh(value / this)
    # One entry of these lists for each of `numeric`.
    fill: list[float]  # stands in for a blank
    mean: list[float] | None = None
    scale: list[float] | None = None
    unit_rows: bool = False  # scale each row to sum to 1, as suits word counts

    @cached_property
    def places(self) -> dict[str, int]:
        """Of the columns that are used."""
        return {name: at for at, name in enumerate(self.columns) if name not in self.dropped}

    @cached_property
    def numeric(self) -> list[int]:
        return [at for name, at in self.places.items() if name not in self.levels]

    @property
    def width(self) -> int:
        """Of the network's input. Without any feature, that is a single 1."""
        return max(1, len(self.numeric) + sum(map(len, self.levels.values())) + len(self.flagged))

    @cached_property
    def discrete(self) -> Array:
        """The network's inputs that were left as they are, since they are 0 or 1."""
        unscaled = np.ones(self.width, bool)
        if self.mean is not None:
            unscaled[: len(self.mean)] = np.equal(self.mean, 0) & np.equal(self.scale or 1, 1)
        return np.flatnonzero(unscaled)

    def scaled(self, raw: Array) -> Array:
        if not self.places:
            return np.ones((len(raw), 1), np.float32)
        x = raw.copy() if len(self.numeric) == raw.shape[1] else raw.take(self.numeric, axis=1)
        if (blank := np.isnan(x)).any():
            np.copyto(x, np.array(self.fill, np.float32), where=blank)
        with np.errstate(over="ignore"):
            for name, unit in self.logged.items():
                at = self.numeric.index(self.places[name])
                x[:, at] = np.arcsinh(x[:, at] / unit)
            if self.mean is not None:
                x -= np.array(self.mean, np.float32)
                x /= np.array(self.scale, np.float32)
        x.clip(-FARTHEST, FARTHEST, out=x)
        if self.unit_rows:
            x /= np.maximum(np.abs(x).sum(axis=1, keepdims=True), 1e-12)
        flags = [
            raw[:, self.places[name], None] == np.arange(len(levels))
            for name, levels in self.levels.items()
        ]
        flags += [np.isnan(raw[:, self.places[name], None]) for name in self.flagged]
        return np.concatenate([x, *flags], axis=1, dtype=np.float32) if flags else x

    @cached_property
    def codes(self) -> dict[str, Codes]:
        return {name: Codes(levels) for name, levels in self.levels.items()}

    def code(self, column: str, value: object) -> float:
        """One raw value. Raises ValueError."""
        if value is None or value == "":
            return np.nan
        if column in self.levels:
            if isinstance(value, list | dict):
                raise ValueError(f"should be text, such as {listing(self.levels[column], 3)}")
            return self.codes[column][level_of(value)]
        if not isinstance(value, int | float) or not abs(value) < 3e38:
            raise ValueError(f"should be a finite number: {value!r:.40}")
        return value

    def from_rows(self, rows: Array, place: str) -> Array:
        """Raw rows from a matrix of every column's values."""
        if rows.shape[1] != len(self.columns):
            raise InvalidInput(
                f"{place}: rows have {rows.shape[1]} values, and the model takes "
                f"{len(self.columns)}: {listing(self.columns)}"
            )
        mixed = rows.dtype == object
        raw = np.full(rows.shape, np.nan, np.float32) if mixed else rows.astype(np.float32)
        for name in self.places if mixed else self.levels:
            column = self.places[name]
            for row, value in enumerate(rows[:, column].tolist()):
                try:
                    raw[row, column] = self.code(name, value)
                except ValueError as error:
                    raise InvalidInput(f"{place}: row {row}, column {column} {error}") from None
        return raw

    def knows(self, attribute: str) -> bool:
        return attribute in self.places or attribute in self.categories

    def from_attributes(self, items: Sequence[Mapping[str, Any]], place: str) -> Array:
        """Raw rows from named values. `place` has a {} for the index. Other names are ignored."""
        raw = np.full((len(items), len(self.columns)), np.nan, np.float32)
        places, recognised = self.places, not self.places or not items
        for index, item in enumerate(items):
            if missing := [name for name in self.required if name not in item]:
                raise InvalidInput(
                    f"{place.format(index)}: lacks the attributes {listing(missing)}; give them, "
                    "with null for a blank"
                )
            for name, value in item.items():
                try:
                    if name in places:
                        raw[index, places[name]] = self.code(name, value)
                    elif name not in self.categories:
                        continue
                    elif value is not None:
                        self._mark(raw[index], name, value)
                except ValueError as error:
                    raise InvalidInput(f"{place.format(index)}.{name}: {error}") from None
                recognised = True
        if not recognised:
            raise InvalidInput(
                f"{place.format('')}: none has an attribute that the model uses; "
                f"give {listing(places)}"
            )
        return raw

    def _mark(self, row: Array, category: str, value: object) -> None:
        if (column := f"{category}={level_of(value)}") in self.places:
            row[self.places[column]] = 1
        elif column not in self.dropped:
            known = (each for each in self.columns if each.startswith(f"{category}="))
            raise ValueError(f"should be in {listing(known)}")
