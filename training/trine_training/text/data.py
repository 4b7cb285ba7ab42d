"""Parallel text: reading it, holding part of it out, and learning its vocabulary."""

import io
import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from sentencepiece import SentencePieceTrainer

from trine.errors import InvalidInput
from trine.text.pairs import read_columns
from trine_training.files import read_text

log = logging.getLogger(__name__)

TextPair = tuple[str, str]
PAD, UNKNOWN, START, END = range(4)
FEWEST_PAIRS = 20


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
