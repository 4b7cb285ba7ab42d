"""Finds where a marked phrase went in a sentence's translation.

The sentence is translated without its tags, so they cost no quality. Each tag then goes around the
words that are most like its phrase's own translations, near where the phrase stood.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import regex

from trine.text.markup.tokens import LETTER, WORD_CHARACTER
from trine.text.sentence.line import HOLE, Span

WORD = regex.compile(rf"{WORD_CHARACTER}+(?:['’.,-]{WORD_CHARACTER}+)*|\w|{HOLE.pattern}")
PLACE_WEIGHT, LENGTH_WEIGHT = 0.3, 0.3

Hints = Mapping[int, Sequence[str]]  # by a span's id


def _trigrams(text: str) -> set[str]:
    padded = [f" {word * (6 if HOLE.match(word) else 1)} " for word in WORD.findall(text.lower())]
    return {word[at : at + 3] for word in padded for at in range(len(word) - 2)}


def _contents(text: str) -> tuple[set[str], bool]:
    """What a span may not gain or lose: its holes, and having words."""
    return set(HOLE.findall(text)), bool(LETTER.search(text))


def is_whole(span: Span, text: str) -> bool:
    return not WORD.search(text, 0, span.start) and not WORD.search(text, span.end)


def project(root: Span, source: str, translation: str, hints: Hints) -> Span | None:
    """The same tree of spans over the translation, or None if it has too few words for them."""
    return _Projection(source, translation, hints).inside(root, 0, len(translation))


class _Projection:
    def __init__(self, source: str, translation: str, hints: Hints) -> None:
        self.source, self.translation, self.hints = source, translation, hints

    def inside(self, span: Span, start: int, end: int) -> Span | None:
        words = list(WORD.finditer(self.translation, start, end))
        ranked = [(self._windows(child, words), child) for child in span.children]
        # Spans that go on into another sentence have no choice, so they choose first.
        ranked.sort(key=lambda each: (not (each[1].opening and each[1].closing), each[0][:1]))
        taken, children = set[int](), list[Span]()
        for windows, child in reversed(ranked):
            free = (each for each in windows if taken.isdisjoint(range(each[1], each[2] + 1)))
            if (window := next(free, None)) is None:
                return None
            _, first, last = window
            taken.update(range(first, last + 1))
            floor = max(
                [start, *(each.end for each in children if each.end <= words[first].start())]
            )
            ceiling = min(
                [end, *(each.start for each in children if each.start >= words[last].end())]
            )
            edges = self._edges(child, words[first].start(), words[last].end(), floor, ceiling)
            if (placed := self.inside(child, *edges)) is None:
                return None
            children.append(placed)
        return replace(span, start=start, end=end, children=children)

    def _windows(self, span: Span, words: list[regex.Match[str]]) -> list[tuple[float, int, int]]:
        """(score, first word, last word), best first. The likeness is Dice's, over trigrams."""
        phrase, count = self.source[span.start : span.end], len(words)
        if words and is_whole(span, self.source):
            return [(2.0, 0, count - 1)]
        hints = list(filter(None, map(_trigrams, self.hints[id(span)])))
        grams = [_trigrams(word[0]) for word in words]
        centre = (span.start + span.end) / 2 / len(self.source)
        length = len(phrase) / len(self.source)
        size, scored = len(WORD.findall(phrase)), []
        contents = _contents(phrase)
        anchored = not (span.opening and span.closing)
        for first in range(count if span.opening else min(1, count)):
            seen: set[str] = set()
            for last in range(first, count if anchored else min(count, first + 2 * size + 2)):
                seen |= grams[last]
                covered = self.translation[words[first].start() : words[last].end()]
                if (not span.closing and last < count - 1) or _contents(covered) != contents:
                    continue
                likeness = [2 * len(seen & each) / (len(seen) + len(each)) for each in hints]
                start, end = (
                    at / len(self.translation) for at in (words[first].start(), words[last].end())
                )
                score = max(likeness, default=0) + sum(likeness) / 4
                score -= PLACE_WEIGHT * abs((start + end) / 2 - centre)
                scored.append((score - LENGTH_WEIGHT * abs(end - start - length), first, last))
        return sorted(scored, reverse=True)

    def _edges(self, span: Span, start: int, end: int, floor: int, ceiling: int) -> tuple[int, int]:
        """Take in the punctuation that the source's span has at its edges, as `Note:` does."""
        phrase = self.source[span.start : span.end].strip()
        if regex.match(r"\p{P}", phrase):
            start -= len(regex.findall(r"\p{P}*$", self.translation[floor:start])[0])
        if regex.match(r"\p{P}", phrase[-1:]):
            end += len(regex.findall(r"^\p{P}*", self.translation[end:ceiling])[0])
        whole = (span.start, span.end) == (0, len(self.source))
        return start if span.opening and not whole else floor, (
            end if span.closing and not whole else ceiling
        )
