"""Parallel text: reading it, holding part of it out, and learning its vocabulary."""

import io
import logging
import random
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from sentencepiece import SentencePieceTrainer

from trine.errors import InvalidInput
from trine.text.pairs import read_columns
from trine.unpacking import read_text

log = logging.getLogger(__name__)

TextPair = tuple[str, str]
PAD, UNKNOWN, START, END = range(4)
FEWEST_PAIRS = 20
COPYABLE = re.compile(r"\b(?:[A-Z][a-z]{2,}|\d+)\b")


def read_pairs(path: Path, source: str, target: str) -> list[TextPair]:
    rows = list(read_columns(read_text(path), path.name, source, target))
    pairs = list(dict.fromkeys(filter(all, rows)))
    log.info(
        "%s: %d pairs, less %d empty or repeated.", path.name, len(rows), len(rows) - len(pairs)
    )
    if not pairs:
        raise InvalidInput(f"{path.name} holds no sentence pairs")
    return pairs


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


def with_variants(pairs: Sequence[TextPair], seed: int) -> list[TextPair]:
    """The pairs, and some again as serving will present them.

    Names and numbers that both sides share become stand-ins like `X1`, which teaches the model to
    copy those. Some short sentences lose their full stop, as labels and headings have none.
    """
    generator, variants = random.Random(seed), list[TextPair]()
    for source, target in pairs:
        words = [COPYABLE.findall(side) for side in (source, target)]
        shared = [x for x in words[0] if words[0].count(x) == words[1].count(x) == 1]
        if shared and generator.random() < (0.25 if len(shared) == 1 else 1):
            first = generator.choice([1, 1, 1, 2, 3, 4, 5, 6])
            codes = {word: f"X{number}" for number, word in enumerate(shared, start=first)}
            variants.append((_replaced(source, codes), _replaced(target, codes)))
        if source[-1] == target[-1] == "." and generator.random() < 1.2 / len(source):
            variants.append((source[:-1], target[:-1]))
    return [*pairs, *variants]


def _replaced(text: str, codes: dict[str, str]) -> str:
    return COPYABLE.sub(lambda word: codes.get(word[0], word[0]), text)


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
