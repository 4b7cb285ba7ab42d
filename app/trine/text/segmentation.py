"""Groups tokens into sentences, and leaves what lies between them as it is."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise

import regex
import sentencex

from trine.text.markup.tokens import LETTER, Kind, Part, Token, Unit

LONGEST_SENTENCE = 1000  # characters; it bounds all later work on one sentence
WINDOW = 5000  # characters that the splitter sees at a time, which keeps its time linear

# How a token looks to the splitter, and to the search for letters.
SEEN_AS = {Kind.KEPT: "Xox", Kind.ORNAMENT: " ", Kind.WRAP: " ", Kind.BREAK: "\n"}
SPACES = regex.compile(r"[^\S ]|[\x1c-\x1f]")
CORE = regex.compile(r"(?:[ \ufeff…•·▪►→»]|[-–—*+>#]++ )*+(.*[^ …*])")  # no bullet or ellipsis
CUTS = [regex.compile(each) for each in (r"[.!?;:]\s+|[。！？；]", r"[,–—]\s+|[，、]", r"\s+")]


def segment(tokens: Sequence[Part], language: str) -> list[Part]:
    flat = [
        replace(token, branches=segment(token.branches, language)) if token.branches else token
        for token in tokens
        if isinstance(token, Token)
    ]
    views = [
        SPACES.sub(" ", token.text) if token.kind is Kind.PROSE else SEEN_AS.get(token.kind, "")
        for token in flat
    ]
    prose = "".join(
        view if token.kind is Kind.PROSE else "0" * len(view)
        for token, view in zip(flat, views, strict=True)
    )
    spans = [span for span in _sentences("".join(views), language) if LETTER.search(prose, *span)]
    return _grouped(flat, [0, *accumulate(map(len, views))], spans)


def middle(text: str) -> int:
    """Where to cut a text in two: after a clause if possible, else a word, else anywhere."""
    for pattern in CUTS:
        found = pattern.finditer(text, len(text) // 5, len(text) * 4 // 5)
        if cuts := [each.end() for each in found]:
            return min(cuts, key=lambda cut: abs(2 * cut - len(text)))
    return len(text) // 2


def _sentences(text: str, language: str) -> Iterator[tuple[int, int]]:
    for line in regex.finditer(r"[^\n]+", text):
        for start, end in pairwise([line.start(), *_ends(text, *line.span(), language)]):
            yield from _bounded(text, start, end)


def _ends(text: str, start: int, stop: int, language: str) -> Iterator[int]:
    while start < stop:
        window = text[start : min(stop, start + WINDOW)]
        found = sentencex.get_sentence_boundaries(language, window) if len(window) > 3 else []
        # `Tom.Next` is more often one name than two sentences.
        ends = [
            start + end
            for end in (each["end_index"] for each in found)
            if 0 < end < len(window) and (window[end - 1] == " " or not window[end - 1].isascii())
        ]
        if start + WINDOW >= stop:
            ends.append(stop)
        yield from ends or (ends := [start + middle(window)])
        start = ends[-1]


def _bounded(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    if end - start > LONGEST_SENTENCE:
        cut = start + middle(text[start:end])
        yield from _bounded(text, start, cut)
        yield from _bounded(text, cut, end)
    elif core := CORE.match(text, start, end):
        yield core.span(1)


def _grouped(tokens: list[Token], offsets: list[int], spans: list[tuple[int, int]]) -> list[Part]:
    """A tag at a sentence's edge belongs to it only if it marks just a part of the sentence."""
    partners, stack = dict[int, int](), list[int]()
    for index, token in enumerate(tokens):
        if token.kind is Kind.OPEN:
            stack.append(index)
        elif token.kind is Kind.CLOSE:
            partners[index], partners[stack[-1]] = offsets[stack[-1]], offsets[index]
            stack.pop()
    parts: list[Part] = []
    later, unit = iter(spans), Unit([])
    start, end = next(later, (math.inf, math.inf))

    def add(token: Token, inside: bool) -> None:
        if inside and not unit.tokens:
            parts.append(unit)
        (unit.tokens if inside else parts).append(token)

    for index, token in enumerate(tokens):
        at, stop = offsets[index], offsets[index + 1]
        if token.kind is Kind.CLOSE and at == end and start < partners[index]:
            add(token, True)
            continue
        while True:
            if at >= end:
                (start, end), unit = next(later, (math.inf, math.inf)), Unit([])
            elif token.kind is not Kind.PROSE:
                opens = token.kind is Kind.OPEN and partners[index] < end
                add(token, start < at or (at == start and (at < stop or opens)))
                break
            elif at == stop:
                break
            else:
                cut = int(min(stop, start if at < start else end))
                text = token.text[at - offsets[index] : cut - offsets[index]]
                add(Token(Kind.PROSE, text, token.escape), at >= start)
                if (at := cut) == stop:
                    break
    return parts
