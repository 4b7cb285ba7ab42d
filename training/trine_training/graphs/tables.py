"""Reads delimited tables as people save them. Every cell stays text until a column is typed."""

import csv
import io
import re
from collections import Counter
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import polars as pl

from trine.errors import InvalidInput, listing
from trine.runtime.onnx_graph import Array
from trine_training.files import read_text

SEPARATORS = ",\t;|"
BLANK_NUMBERS = ["na", "n/a", "#n/a", "nan", "null", "none", "?", "-"]


@dataclass(frozen=True)
class Table:
    name: str
    cells: pl.DataFrame  # text or null
    lines: Array  # each row's line in the file

    def find(self, *names: str) -> str | None:
        """The first of `names` that is a column, in its own letter case or else in any."""
        columns = self.cells.columns
        for name in names:
            alike = [column for column in columns if column.casefold() == name.casefold()]
            if alike:
                return name if name in alike else alike[0]
        return None

    def fault(self, row: int, column: str, text: str) -> InvalidInput:
        return InvalidInput(f"{self.name}, line {self.lines[row]}, column {column!r}: {text}")

    def numbers(self, columns: list[str]) -> Array:
        """[rows, columns] float32, with NaN for a blank."""
        if not columns:
            return np.empty((len(self.cells), 0), np.float32)
        typed = self.cells.select(pl.col(columns).cast(pl.Float32, strict=False))
        values = typed.to_numpy(writable=True, order="c")
        filled = self.cells.select(pl.col(columns).is_not_null()).to_numpy()
        spelt = np.flatnonzero((filled & ~np.isfinite(values)).any(axis=0))
        for index in spelt:
            values[:, index] = self._spelt_numbers(columns[index])
        if any(self.cells[columns[index]].str.contains(",").any() for index in spelt):
            self._refuse_thousands_points(columns)
        return values

    def _refuse_thousands_points(self, columns: list[str]) -> None:
        """In a file with decimal commas, 1.234 is more likely 1234 than what it parses as."""
        for column in columns:
            if (
                rows := self.cells[column].str.contains(r"^-?[1-9]\d{0,2}\.\d{3}$").arg_true()
            ).len():
                text = f"{self.cells[column][rows[0]]!r} is ambiguous beside decimal commas"
                raise self.fault(rows[0], column, f"{text}; save numbers without grouping")

    def _spelt_numbers(self, column: str) -> Array:
        """A column with `NA`, `true` or decimal commas in it."""
        text = self.cells[column].str.to_lowercase().replace({"true": "1", "false": "0"})
        blank = text.is_null() | text.is_in(BLANK_NUMBERS)
        with_comma = text.filter(text.str.contains(",", literal=True))
        thousands = with_comma.str.contains(r"^-?[1-9]\d{0,2},\d{3}$").all()  # 1,234 is ambiguous
        if not thousands and not text.str.contains(".", literal=True).any():
            text = text.str.replace(",", ".", literal=True)
        values = text.cast(pl.Float32, strict=False).to_numpy()
        if (bad := np.flatnonzero(~np.isfinite(values) & ~blank.to_numpy())).size:
            raise self.fault(
                bad[0],
                column,
                f"{self.cells[column][int(bad[0])]!r:.60} is not a plain number such as 1234.5; "
                "features must be numbers, so correct or remove the column",
            )
        return values


def read_table(path: Path) -> Table:
    """Title rows above the header, empty rows and columns, and spaces around cells are dropped."""
    text = re.sub(r"\r\n?", "\n", read_text(path))
    text = re.sub(r"(?m)^```\w*$", "", text)  # the fence of a table copied from Markdown
    separator, skipped = _layout(text, path.name)
    try:
        frame = pl.read_csv(
            text.split("\n", skipped)[-1].encode(),
            has_header=False,
            separator=separator,
            infer_schema=False,
        )
    except pl.exceptions.PolarsError as error:
        raise InvalidInput(f"{path.name} is not a table: {str(error).splitlines()[0]}") from None
    frame = frame.select(pl.all().str.strip_chars().replace("", None))
    header, rows = frame.row(0), frame.slice(1)
    names = {
        column: name or "unnamed"
        for column, name, blanks in zip(
            frame.columns, header, rows.null_count().row(0), strict=True
        )
        if name or blanks < len(rows)
    }
    if repeated := [name for name, count in Counter(names.values()).items() if count > 1]:
        raise InvalidInput(
            f"{path.name} needs a header with each name once; see {listing(repeated)}"
        )
    rows = rows.select(list(names)).rename(names)
    kept = rows.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
    return Table(path.name, rows.filter(kept), np.flatnonzero(kept) + skipped + 2)


def _layout(text: str, name: str) -> tuple[str, int]:
    """The separator that splits the most rows alike, and the number of lines above the header."""
    lines = list(islice(io.StringIO(text), 50))
    best: tuple[int, int, str, int] | None = None
    for separator in SEPARATORS:
        try:
            rows = [next(csv.reader([line], delimiter=separator), []) for line in lines]
        except csv.Error:
            continue
        filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
        widths = Counter(len(row) for row, count in zip(rows, filled, strict=True) if count > 1)
        if widths:
            width, votes = widths.most_common(1)[0]
            header = next(
                at for at, count in enumerate(filled) if count > 1 and 2 * count > max(filled)
            )
            if best is None or (votes, width) > best[:2]:
                best = votes, width, separator, header
    if best is None:
        raise InvalidInput(f"{name} needs at least two columns, split by commas, tabs, `;` or `|`")
    return best[2:]
