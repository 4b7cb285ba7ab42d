"""Parallel text: reading it, holding part of it out, and learning its vocabulary."""

import io
import logging
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from sentencepiece import SentencePieceTrainer

from trine.errors import InvalidInput
from trine_training.files import read_text

log = logging.getLogger(__name__)

TextPair = tuple[str, str]
PAD, UNKNOWN, START, END = range(4)
FEWEST_PAIRS = 20

# A spreadsheet wraps a cell in quotes when it holds one, and doubles those inside.
SPREADSHEET_QUOTED = re.compile(r'"([^"]*(?:""[^"]*)+)"')


def read_pairs(path: Path, source: str, target: str) -> list[TextPair]:
    """Lines of `source<TAB>target`. A header of the two language codes may give another order."""
    lines = enumerate(re.split(r"\r\n|\r|\n", read_text(path)), start=1)
    filled = [(number, line) for number, line in lines if line.strip()]
    columns, pairs, rows = (0, 1), dict[TextPair, None](), 0
    for index, (_, line) in enumerate(filled[:10]):  # a title may stand above the header
        names = [cell.strip(' "').lower() for cell in line.split("\t")]
        if source in names and target in names:
            columns, filled = (names.index(source), names.index(target)), filled[index + 1 :]
            break
    for number, line in filled:
        cells = [_unquoted(cell.strip()) for cell in line.split("\t")]
        if len(cells) <= max(columns):
            raise InvalidInput(
                f"{path.name}, line {number}: expected {source} text, a tab, then {target} text, "
                f"but found {line[:60]!r}"
            )
        rows += 1
        pair = cells[columns[0]], cells[columns[1]]
        if all(pair):
            pairs[pair] = None
    log.info("%s: %d pairs, less %d empty or repeated.", path.name, rows, rows - len(pairs))
    if not pairs:
        raise InvalidInput(f"{path.name} holds no sentence pairs")
    return list(pairs)


def _unquoted(cell: str) -> str:
    return found[1].replace('""', '"') if (found := SPREADSHEET_QUOTED.fullmatch(cell)) else cell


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
