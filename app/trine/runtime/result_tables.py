"""The tables that `trine predict` writes."""

from pathlib import Path

import numpy as np
import polars as pl
import polars.selectors as cs

from trine.errors import InvalidInput
from trine.runtime.arrays import Array
from trine.runtime.replacing import replacing

SEPARATORS = {".csv": ",", ".tsv": "\t"}


def prediction_table(outputs: Array, labels: list[str]) -> pl.DataFrame:
    if not labels:
        return pl.DataFrame({"value": outputs[:, 0]})
    columns = {f"probability_{name}": outputs[:, at] for at, name in enumerate(labels)}
    return pl.DataFrame({"label": np.take(labels, outputs.argmax(axis=1)), **columns})


def check_destination(out: Path, *inputs: Path | None) -> None:
    if out.suffix.lower() not in (*SEPARATORS, ".parquet"):
        raise InvalidInput(f"--out: {out.name} should end in .csv, .tsv or .parquet")
    if out.exists() and any(each and out.samefile(each) for each in inputs):
        raise InvalidInput(f"--out: {out.name} is an input; name another file")


def write_table(table: pl.DataFrame, out: Path) -> None:
    with replacing(out.resolve()) as file:
        if separator := SEPARATORS.get(out.suffix.lower()):
            _without_formulas(table).write_csv(file, separator=separator)
        else:
            table.write_parquet(file)


def _without_formulas(table: pl.DataFrame) -> pl.DataFrame:
    """A spreadsheet would run text such as =SUM(A1), unless an apostrophe leads it."""
    for name in table.select(cs.string()).columns:
        cell = pl.col(name)
        risky = cell.str.contains(r"^[=+\-@\t\r].") & cell.cast(pl.Float64, strict=False).is_null()
        table = table.with_columns(pl.when(risky).then("'" + cell).otherwise(cell).alias(name))
    return table.rename(lambda name: f"'{name}" if name[0] in "=+-@" else name)
