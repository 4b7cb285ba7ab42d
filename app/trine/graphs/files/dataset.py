"""What every reader returns."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl

from trine.errors import InvalidInput, listing
from trine.graphs.files.tables import Table
from trine.runtime.arrays import Array

PARTS = (("train", "training"), ("val", "valid", "validation", "dev"), ("test", "testing"))


@dataclass(frozen=True, kw_only=True)
class Dataset:
    """One graph whose nodes are the examples, or many graphs, merged, that are."""

    examples: Table  # a row for each, with its target and split
    names: pl.DataFrame  # the columns that tell a person which example a row is
    nodes: Table
    edges: Array  # [2, edges] of rows of `nodes`
    edge_values: Table
    graph_values: Table | None = None
    sizes: Array | None = None  # the nodes of each graph, if there are many
    target: str | None = None  # where the format itself says which column that is
    categories: tuple[str, ...] = ()  # attributes that are spread over one-hot columns
    families: list[str] | None = None  # molecules that belong in one part of a split
    molecules: bool = False
    skipped: dict[int, str] = field(default_factory=dict)  # rows of `names` that are no example

    def target_column(self, name: str | None) -> str:
        table = self.examples
        if found := (table.find(name) or table.lone_value(name)) if name else self.target:
            return found
        fault = f"has no column {name!r}" if name else "needs --target to name a column"
        raise InvalidInput(f"{table.name} {fault}; it has {listing(table.cells.columns)}")

    def parts(self) -> Array | None:
        """From a `split` column: each example's index in PARTS, or −1."""
        if (column := self.examples.find("split")) is None:
            return None
        names = self.examples.text(column).str.to_lowercase()
        indices = {name: index for index, part in enumerate(PARTS) for name in part}
        indices |= dict.fromkeys(("na", "nan", "none", "unlabeled", "unlabelled"), -1)
        if (odd := (~names.is_in(list(indices))).arg_true()).len():
            fault = f"{names[odd[0]]!r} should be train, val, test or blank"
            raise self.examples.fault(odd[0], column, fault)
        return np.asarray(names.replace_strict(indices, default=-1, return_dtype=pl.Int64))
