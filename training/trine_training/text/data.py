"""Parallel text: reading it, holding part of it out, and learning its vocabulary."""

import csv
import io
import logging
import re
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import numpy as np
from sentencepiece import SentencePieceTrainer

from trine.errors import InvalidInput
from trine_training.files import read_text

log = logging.getLogger(__name__)

TextPair = tuple[str, str]
PAD, UNKNOWN, START, END = range(4)
FEWEST_PAIRS = 20
SEPARATORS = "\t,;"


def read_pairs(path: Path, source: str, target: str) -> list[TextPair]:
    """Lines of `source<TAB>target`.

    A header of the two language codes may give another order, or `,` or `;` as the separator.
    """
    text = re.sub(r"\r\n?", "\n", read_text(path))
    separator, skipped, columns = _layout(text, source, target)
    quoting = csv.QUOTE_MINIMAL if _quoted_by_spreadsheet(text, separator) else csv.QUOTE_NONE
    *above, body = (text + "\n").split("\n", skipped)
    width = above[-1].count(separator) + 1 if above else 2
    reader = csv.reader(io.StringIO(body), delimiter=separator, quoting=quoting)
    pairs, rows = dict[TextPair, None](), 0
    try:
        for cells in (row for row in reader if any(cell.strip() for cell in row)):
            if separator != "\t" and len(cells) > width:
                raise csv.Error(
                    f"more cells than the header has; quote text that holds {separator}"
                )
            if len(cells) <= max(columns):
                raise csv.Error(
                    f"expected {source} text, a tab, then {target} text, but found {cells[0]!r:.60}"
                )
            rows += 1
            pair = cells[columns[0]].strip(), cells[columns[1]].strip()
            if all(pair):
                pairs[pair] = None
    except csv.Error as error:
        raise InvalidInput(f"{path.name}, line {skipped + reader.line_num}: {error}") from None
    log.info("%s: %d pairs, less %d empty or repeated.", path.name, rows, rows - len(pairs))
    if not pairs:
        raise InvalidInput(f"{path.name} holds no sentence pairs")
    return list(pairs)


def _layout(text: str, source: str, target: str) -> tuple[str, int, tuple[int, int]]:
    """The separator, the lines up to the header's end, and the two languages' columns."""
    for number, line in enumerate(islice(io.StringIO(text), 10), start=1):
        for separator in SEPARATORS:
            names = [cell.strip(' "\n').lower() for cell in line.split(separator)]
            if source in names and target in names and (separator == "\t" or "\t" not in line):
                return separator, number, (names.index(source), names.index(target))
    return "\t", 0, (0, 1)


def _quoted_by_spreadsheet(text: str, separator: str) -> bool:
    """Whether every quotation mark wraps a cell. In a plain TSV file they are part of the text."""
    inside = f"[^{separator}\n]"
    cell = rf'(?<!{inside})"[^"]*+(?:""[^"]*+)*+"(?!{inside})'
    return separator != "\t" or '"' not in re.sub(cell, "", text)


def apart_from(pairs: Sequence[TextPair], held: Sequence[TextPair]) -> list[TextPair]:
    """Drop each pair that shares a sentence with `held`: one sentence has many translations."""
    seen = {side for pair in held for side in pair}
    return [pair for pair in pairs if seen.isdisjoint(pair)]


def hold_out(pairs: Sequence[TextPair], seed: int) -> tuple[list[TextPair], list[TextPair]]:
    """The rest, and a random twentieth of the pairs, up to 1,000."""
    if len(pairs) < FEWEST_PAIRS:
        raise InvalidInput(f"{len(pairs)} pairs are too few to train on and to hold some out")
    chosen = np.random.default_rng(seed).permutation(len(pairs))[: min(1000, len(pairs) // 20)]
    held = [pairs[index] for index in chosen]
    return apart_from(pairs, held), held


def language_tag(language: str) -> str:
    return f"<2{language}>"


def learn_vocabulary(pairs: Sequence[TextPair], targets: Sequence[str], size: int) -> bytes:
    """One SentencePiece model for both languages. BPE, because it trains the same every time."""
    model = io.BytesIO()
    try:
        SentencePieceTrainer.train(
            sentence_iterator=(side for pair in pairs for side in pair),
            model_writer=model,
            model_type="bpe",
            vocab_size=size,
            hard_vocab_limit=False,
            character_coverage=1.0,
            control_symbols=[language_tag(language) for language in targets],
            pad_id=PAD,
            unk_id=UNKNOWN,
            bos_id=START,
            eos_id=END,
            minloglevel=2,
        )
    except RuntimeError as error:
        raise InvalidInput(f"cannot learn {size} tokens; raise --vocabulary ({error})") from None
    return model.getvalue()
