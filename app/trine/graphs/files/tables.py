"""Reads tables as people save them. A text file's cells stay text until a column is typed."""

import csv
import io
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl
import polars.selectors as cs

from trine.errors import InvalidInput, listing
from trine.runtime.arrays import Array
from trine.unpacking import format_of, read_bytes, read_text

SEPARATORS = ",\t;|"
BLANKS = ["na", "n/a", "#n/a", "nan", "null", "<na>", "?"]
BLANK_NUMBERS = [*BLANKS, "none", "-"]
UNNAMED = "unnamed"  # a column without a header, such as a saved row index


@dataclass(frozen=True)
class Table:
    name: str
    cells: pl.DataFrame
    lines: Array  # each row's place in the file
    unit: str = "line"  # what `lines` counts
    has_header: bool = True  # JSON has none, and may leave out what is blank or zero throughout
    numbered: bool = False  # its columns have no names, and its first row may hold them

    @classmethod
    def of(cls, name: str, cells: pl.DataFrame, unit: str, count: int | None = None) -> Self:
        return cls(name, cells, np.arange(len(cells) if count is None else count) + 1, unit)

    @classmethod
    def of_numbers(cls, name: str, values: Array, columns: Sequence[str], unit: str) -> Self:
        cells = pl.DataFrame({column: values[:, at] for at, column in enumerate(columns)})
        return cls.of(name, cells, unit, len(values))

    def __len__(self) -> int:
        return len(self.lines)  # a frame without columns has no height

    @cached_property
    def _spellings(self) -> dict[str, str]:
        columns = self.cells.columns
        return {name.casefold(): name for name in columns[::-1]} | {name: name for name in columns}

    def find(self, *names: str) -> str | None:
        """The first of `names` that is a column, in its own letter case or else in any."""
        spellings = (spelling for name in names for spelling in (name, name.casefold()))
        return next((self._spellings[each] for each in spellings if each in self._spellings), None)

    def lone_value(self, name: str) -> str | None:
        """The column that came from a list of one value, as PyG's `y` is."""
        return None if self.find(f"{name}1") else self.find(f"{name}0")

    def without(self, *columns: str | None) -> Self:
        return replace(self, cells=self.cells.drop(filter(None, columns), strict=False))

    def rows(self, kept: Array) -> Self:
        cells = self.cells[kept] if self.cells.width else self.cells
        return replace(self, cells=cells, lines=self.lines[kept])

    def headed(self) -> Self:
        """With its first row as the columns' names, unless they have names."""
        if not self.numbered:
            return self
        names = [title or UNNAMED for title in self.cells.row(0)]
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise InvalidInput(
                f"{self.name} needs a header with each name once; see {listing(repeated)}"
            )
        cells = self.cells.slice(1).rename(dict(zip(self.cells.columns, names, strict=True)))
        return replace(self, cells=cells, lines=self.lines[1:], numbered=False)

    def fault(self, row: int, column: str, text: str) -> InvalidInput:
        return InvalidInput(
            f"{self.name}, {self.unit} {self.lines[row]}, column {column!r}: {text}"
        )

    def text(self, column: str) -> pl.Series:
        cells = self.cells[column]
        if cells.dtype.is_float():  # pandas makes floats of integers that have blanks
            return cells.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
        return cells.cast(pl.String)

    def numbers(self, columns: Sequence[str]) -> tuple[Array, dict[str, Array]]:
        """[rows, columns] float32 with NaN for a blank, and the rows that hold something else."""
        if not columns:
            return np.empty((len(self), 0), np.float32), {}
        cells = self.cells[list(columns)]
        values = cells.cast(pl.Float32, strict=False).to_numpy(writable=True, order="c")
        odd = len(self) - np.isfinite(values).sum(axis=0) > cells.null_count().row(0)
        others, commas = {}, False
        for index in np.flatnonzero(odd).tolist():
            text = self.text(columns[index])
            values[:, index], bad = _spelt_numbers(text)
            if bad.size:
                others[columns[index]] = bad
            else:
                commas |= text.str.contains(",", literal=True).any()
        if commas:
            self._refuse_thousands_points([each for each in columns if each not in others])
        return values, others

    def not_a_number(self, column: str, row: int, remedy: str = "correct it") -> InvalidInput:
        text = f"{self.text(column)[int(row)]!r:.60} is not a plain number such as 1234.5"
        return self.fault(row, column, f"{text}; {remedy}")

    def _refuse_thousands_points(self, columns: list[str]) -> None:
        """In a file with decimal commas, 1.234 is more likely 1234 than what it parses as."""
        for column in columns:
            if (
                rows := self.text(column).str.contains(r"^-?[1-9]\d{0,2}\.\d{3}$").arg_true()
            ).len():
                text = f"{self.cells[column][rows[0]]!r} is ambiguous beside decimal commas"
                raise self.fault(rows[0], column, f"{text}; save numbers without grouping")


def _spelt_numbers(text: pl.Series) -> tuple[Array, Array]:
    """A column with `NA`, `true` or decimal commas in it, and the rows that are no number."""
    text = text.str.to_lowercase().replace({"true": "1", "false": "0"})
    blank = text.is_null() | text.is_in(BLANK_NUMBERS)
    with_comma = text.filter(text.str.contains(",", literal=True))
    thousands = with_comma.str.contains(r"^-?[1-9]\d{0,2},\d{3}$").all()  # 1,234 is ambiguous
    if not thousands and not text.str.contains(r"^[-+]?\d*\.\d").any():
        text = text.str.replace(",", ".", literal=True)
    values = text.cast(pl.Float32, strict=False).to_numpy()
    return values, np.flatnonzero(~np.isfinite(values) & ~blank.to_numpy())


def read_table(path: Path, *, header: bool = True) -> Table:
    """Title rows above the header, empty rows and columns, and spaces around cells are dropped.

    Without `header`, the first row is data, and the columns are numbered.
    """
    try:
        if format_of(path) in (".parquet", ".pq"):
            return Table.of(path.name, plain_columns(pl.read_parquet(read_bytes(path))), "row")
        frame, skipped = _delimited(path)
    except pl.exceptions.PolarsError as error:
        raise InvalidInput(f"{path.name} is not a table: {str(error).splitlines()[0]}") from None
    blanks = frame.null_count().row(0)
    names = {
        column: f"column {at + 1}"
        for at, column in enumerate(frame.columns)
        if blanks[at] < len(frame)
    }
    if not names:
        raise InvalidInput(f"{path.name} is empty")
    rows = frame[list(names)].rename(names)
    kept = rows.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
    lines = np.flatnonzero(kept) + skipped + 1
    table = Table(path.name, rows if kept.all() else rows.filter(kept), lines, numbered=True)
    return table.headed() if header else table


def plain_columns(cells: pl.DataFrame) -> pl.DataFrame:
    """Typed columns as numbers or text. A list of numbers, `x`, becomes `x0`, `x1` and so on."""
    columns = []
    for column in cells:
        if isinstance(column.dtype, pl.List | pl.Array) and column.dtype.inner.is_numeric():
            lists = column.arr.to_list() if isinstance(column.dtype, pl.Array) else column
            if (lengths := lists.list.len().drop_nulls()).n_unique() > 1:
                raise InvalidInput(f"the lists in {column.name!r} differ in length")
            columns += [lists.list.get(at).alias(f"{column.name}{at}") for at in range(lengths[0])]
        elif column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Object, pl.Duration):
            columns.append(pl.Series(column.name, [None] * len(column), pl.String))
        else:
            typed = column.dtype.is_numeric() or column.dtype == pl.Boolean
            columns.append(column if typed else column.cast(pl.String))
    return _trimmed(pl.DataFrame(columns))


def _trimmed(cells: pl.DataFrame) -> pl.DataFrame:
    return cells.with_columns(cs.string().str.strip_chars().replace("", None))


def _delimited(path: Path) -> tuple[pl.DataFrame, int]:
    """Every cell as text, and the number of lines above the first row."""
    text = read_text(path)
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    if "```" in text:
        text = re.sub(r"(?m)^```\w*$", "", text)  # the fence of a table copied from Markdown
    separator, skipped = _layout(text[:5_000_000], path.name)
    content = text.encode()
    del text  # a large file is then held once while it is parsed
    frame = pl.read_csv(
        content, has_header=False, separator=separator, infer_schema=False, skip_lines=skipped
    )
    return _trimmed(frame), skipped


def _layout(text: str, name: str) -> tuple[str, int]:
    """The separator that splits the most rows alike, and the number of lines above the header."""
    lines = list(islice(io.StringIO(text), 50))
    written = [at for at, line in enumerate(lines) if line.strip()]
    if not written:
        raise InvalidInput(f"{name} is empty")
    lines = ["" if re.match("[#%] ", line) else line for line in lines]  # an edge list's comments
    found = [layout for each in SEPARATORS if (layout := _split_by(each, lines))]
    if not found and (spaced := _split_by(" ", lines)) and 2 * spaced[0] > len(written):
        found = [spaced]
    return max(found, key=lambda each: each[:2])[2:] if found else (",", written[0])


def _split_by(separator: str, lines: list[str]) -> tuple[int, int, str, int] | None:
    """How many lines it splits alike, into how many cells, itself, and the header's line."""
    try:
        rows = [next(csv.reader([line], delimiter=separator), []) for line in lines]
    except csv.Error:
        return None
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    widths = Counter(len(row) for row, count in zip(rows, filled, strict=True) if count > 1)
    if not widths:
        return None
    width, votes = widths.most_common(1)[0]
    header = next(at for at, count in enumerate(filled) if count > 1 and 2 * count > max(filled))
    return votes, width, separator, header
