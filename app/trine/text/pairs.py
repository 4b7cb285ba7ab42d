"""Two columns of text, as spreadsheets and corpora have them: sentence pairs, or a glossary."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice

from babel import Locale

from trine.errors import InvalidInput
from trine.text.spec import language, tag

SEPARATORS = "\t;,"
HEADINGS = ({"source", "term", "original"}, {"target", "translation"})


def read_columns(text: str, name: str, source: str, target: str) -> Iterator[tuple[str, str]]:
    """The first two columns, or those that a header names by language. Cells may be empty."""
    text = re.sub(r"\r\n?", "\n", text)
    separator, skipped, columns = _layout(text, source, target)
    *above, body = (text + "\n").split("\n", skipped)
    width = above[-1].count(separator) + 1 if above else 2
    quote = '"' if _quoted_by_spreadsheet(text, separator) else None
    reader = csv.reader(io.StringIO(body), delimiter=separator, quotechar=quote)
    try:
        for cells in (row for row in reader if any(cell.strip() for cell in row)):
            if separator != "\t" and any(cell.strip() for cell in cells[width:]):
                raise csv.Error(f"too many cells; put text that holds `{separator}` in quotes")
            if len(cells) <= max(columns):
                raise csv.Error(f"expected {source} text, then {target} text: {cells[0]!r:.60}")
            yield cells[columns[0]].strip(), cells[columns[1]].strip()
    except csv.Error as error:
        raise InvalidInput(f"{name}, line {skipped + reader.line_num}: {error}") from None


def _layout(text: str, source: str, target: str) -> tuple[str, int, tuple[int, int]]:
    """The separator, the lines up to the header's end, and the two languages' columns."""
    lines, english = list(islice(io.StringIO(text), 20)), Locale("en").languages
    headings = [
        {tag(code), language(code), english.get(language(code), code).lower(), *usual}
        for code, usual in zip((source, target), HEADINGS, strict=True)
    ]
    for number, line in enumerate(lines[:10], start=1):
        for separator in "\t" if "\t" in line else SEPARATORS:
            cells = [tag(cell.strip(' "\n')) for cell in line.split(separator)]
            first, second = ([at for at, x in enumerate(cells) if x in each] for each in headings)
            if source == "auto" and second and not first and re.fullmatch("[a-z]{2}", cells[0]):
                first = [0]
            if first and second and first != second:
                return separator, number, (first[0], second[0])
    filled = [line for line in lines if line.strip()]
    usual = (each for each in SEPARATORS if 2 * sum(each in line for line in filled) >= len(filled))
    return next(usual, "\t"), 0, (0, 1)


def _quoted_by_spreadsheet(text: str, separator: str) -> bool:
    """Whether every quotation mark wraps a cell. In a plain TSV file they are part of the text."""
    inside = f"[^{separator}\n]"
    cell = rf'(?<!{inside})"[^"]*+(?:""[^"]*+)*+"(?!{inside})'
    return separator != "\t" or '"' not in re.sub(cell, "", text)
