"""Splits a text into sentences and what lies between them. Joined, the pieces are the text."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import sentencex

# Line breaks and tabs are layout: no sentence runs across one.
LAYOUT = re.compile(r"([\t\n\v\f\r\x85\u2028\u2029]+)")
LETTER = re.compile(r"[^\W\d_]")


class Piece(NamedTuple):
    text: str
    translate: bool


def segment(text: str, language: str) -> Iterator[Piece]:
    for run in LAYOUT.split(text):
        for sentence in _sentences(run, language):
            yield from trimmed(sentence)


def trimmed(text: str) -> list[Piece]:
    """Only words are translated: not the space around them, nor a text that has no letter."""
    if not LETTER.search(text):
        return [Piece(text, False)] if text else []
    before, core, after = text.partition(text.strip())
    pieces = Piece(before, False), Piece(core, True), Piece(after, False)
    return [piece for piece in pieces if piece.text]


def _sentences(run: str, language: str) -> Iterator[str]:
    start = 0
    for found in sentencex.get_sentence_boundaries(language, run) if LETTER.search(run) else []:
        end = found["end_index"]
        # `Tom.Next` and `file.Name` are more often one name than two sentences.
        if start < end < len(run) and (run[end - 1].isspace() or not run[end - 1].isascii()):
            yield run[start:end]
            start = end
    if start < len(run):
        yield run[start:]
