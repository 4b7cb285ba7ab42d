"""Marks as kept what a model's vocabulary cannot spell, such as other scripts."""

import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import replace

import regex

from trine.text.markup.tokens import UNSPACED, Kind, Token

LETTERS = rf"[[\p{{L}}\p{{M}}\p{{No}}\u200c\u200d]--[{UNSPACED}]]"
WORDS = regex.compile(rf"(?V1){LETTERS}+|\X")
# Translation changes quotation marks anyway, and `don’t` has to stay a word.
PLAIN_MARKS = dict.fromkeys("‘’‚ʼ", "'") | dict.fromkeys("“”„«»", '"') | {"\xad": ""}


def shield(token: Token, can_spell: Callable[[str], bool]) -> Iterator[Token]:
    """A letter keeps its whole word with it, as in `Łukasz`."""
    if token.kind is not Kind.PROSE or can_spell(token.text):
        yield token
        return
    prose = ""
    for word in WORDS.findall(token.text):
        spelt = unicodedata.normalize("NFC", word)
        spelt = spelt if can_spell(spelt) else PLAIN_MARKS.get(spelt, spelt)
        if can_spell(spelt):
            prose += spelt
            continue
        if prose:
            yield replace(token, text=prose)
        yield Token(Kind.KEPT, word, token.escape)
        prose = ""
    if prose:
        yield replace(token, text=prose)
