"""Preparing text: holding part of it out, adding variants, and learning its vocabulary."""

import io
import random
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from sentencepiece import SentencePieceTrainer

from trine.errors import InvalidInput
from trine.text.corpus import TextPair
from trine.text.markup.glossary import Glossary
from trine.text.markup.reader import Source
from trine.text.markup.tokens import Kind, Token
from trine_training.recipe import shuffled

PAD, UNKNOWN, START, END = range(4)
FEWEST_ROWS = 20
PLACEHOLDER_SIGN = re.compile(r"[{%$]|://")
COPYABLE = re.compile(r"\b(?:[A-Z][a-z]{2,}|\d+)\b")


def apart_from[Row: tuple[str, ...]](rows: Sequence[Row], held: Sequence[Row]) -> list[Row]:
    """Drop each row that shares a sentence with `held`: one sentence has many translations."""
    seen = {side for row in held for side in row}
    return [row for row in rows if seen.isdisjoint(row)]


def hold_out[Row: tuple[str, ...]](rows: Sequence[Row], seed: int) -> tuple[list[Row], list[Row]]:
    """The rest, and a random twentieth of the pairs or lines, up to 1,000."""
    if len(rows) < FEWEST_ROWS:
        raise InvalidInput(f"{len(rows)} examples are too few to train on and to hold some out")
    chosen = np.random.default_rng(seed).permutation(len(rows))[: min(1000, len(rows) // 20)]
    held = [rows[index] for index in chosen.tolist()]
    return apart_from(rows, held), held


@dataclass(frozen=True)
class Parts[Row: tuple[str, ...]]:
    train: list[Row]
    validation: list[Row]
    test: list[Row]


def split[Row: tuple[str, ...]](rows: list[Row], test: list[Row] | None, seed: int) -> Parts[Row]:
    rows, test = (apart_from(rows, test), test) if test else hold_out(rows, seed)
    train, validation = hold_out(rows, seed + 1)
    if not train:
        raise InvalidInput("every pair shares a sentence with a held-out one; check the columns")
    # Time may allow scoring only the first ones, which must then be a fair sample.
    return Parts(train, validation, [test[at] for at in shuffled(len(test), 0, 0)])


def with_stand_ins(pair: TextPair) -> TextPair:
    """Placeholders as serving presents them: `Hello, {name}` becomes `Hello, X1`."""
    if not PLACEHOLDER_SIGN.search(pair[0]):
        return pair
    sides = [Source.read(side).protected("", Glossary({})) for side in pair]
    first, second = ([each.text for each in side if each.kind is Kind.KEPT] for side in sides)
    plain = all(each.kind in (Kind.PROSE, Kind.KEPT) for side in sides for each in side)
    if not plain or sorted(first) != sorted(second):
        return pair

    def written(tokens: list[Token]) -> str:
        numbers = list(enumerate(first, start=1))  # the n-th `%s` stays the n-th

        def code(text: str) -> str:
            numbers.remove(found := next(each for each in numbers if each[1] == text))
            return f"X{found[0]}"

        return "".join(code(x.text) if x.kind is Kind.KEPT else x.text for x in tokens)

    return written(sides[0]), written(sides[1])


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


def learn_vocabulary(
    rows: Sequence[tuple[str, ...]], targets: Sequence[str], size: int, *, spells_all: bool = False
) -> bytes:
    """One SentencePiece model for all columns. BPE, because it trains the same every time."""
    model = io.BytesIO()
    try:
        SentencePieceTrainer.train(
            sentence_iterator=(side for row in rows for side in row),
            model_writer=model,
            model_type="bpe",
            vocab_size=size,
            hard_vocab_limit=False,
            character_coverage=0.9999 if spells_all else 1.0,
            byte_fallback=spells_all,
            max_sentence_length=2**30 if spells_all else 4192,  # longer ones are skipped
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
