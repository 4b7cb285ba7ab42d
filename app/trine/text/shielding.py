"""Carries what a model's vocabulary cannot spell, such as emoji and other scripts, past it."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from trine.text.segmentation import Piece, trimmed

WORD = re.compile(r"\S+")
OPENERS, CLOSERS = "\"'(“‘„«", "\"')”’».,;:!?"
STAND_IN = re.compile(r"X\d+")


@dataclass(frozen=True)
class Shielded:
    """A sentence in which each unspellable word has given way to a stand-in, like `X1`."""

    text: str
    originals: dict[str, str]  # by stand-in

    def restore(self, translation: str) -> str | None:
        """None unless the model copied each stand-in exactly once."""
        if not self.originals:
            return translation
        copied = [found for found in STAND_IN.findall(translation) if found in self.originals]
        if sorted(copied) != sorted(self.originals):
            return None
        return STAND_IN.sub(lambda found: self.originals.get(found[0], found[0]), translation)

    def pieces(self) -> list[Piece]:
        """The sentence cut at its stand-ins. Translated so it reads worse, and loses nothing."""
        pieces, start = [], 0
        for found in STAND_IN.finditer(self.text):
            if found[0] in self.originals:
                pieces += trimmed(self.text[start : found.start()])
                pieces.append(Piece(self.originals[found[0]], False))
                start = found.end()
        return pieces + trimmed(self.text[start:])


def shield(sentence: str, can_spell: Callable[[str], bool]) -> Shielded:
    if can_spell(sentence):
        return Shielded(sentence, {})
    taken, originals, number = set(STAND_IN.findall(sentence)), {}, 0
    openers, closers = ("".join(filter(can_spell, marks)) for marks in (OPENERS, CLOSERS))

    def replace(found: re.Match[str]) -> str:
        nonlocal number
        if can_spell(word := found[0]):
            return word
        number += 1
        while f"X{number}" in taken:
            number += 1
        core = originals[f"X{number}"] = word.lstrip(openers).rstrip(closers)
        return word.replace(core, f"X{number}", 1)

    return Shielded(WORD.sub(replace, sentence), originals)
