"""Translates one sentence with its tags, capitals and kept tokens."""

from dataclasses import replace

import regex

from trine.text.markup.tokens import Kind, Token, Unit
from trine.text.sentence import faults
from trine.text.sentence.alignment import is_whole, project
from trine.text.sentence.casing import calmed, shouted
from trine.text.sentence.line import Line, Span
from trine.text.sentence.plans import Plan, together
from trine.text.sentence.shielding import shield
from trine.text.sentence.words import Voice, Words, joined

QUOTATION = regex.compile(r"[\"„“«]([^\"„“”«»]+)[\"“”»]")
LONG_WORD = regex.compile(r"\p{L}{4,}")
MOST_QUOTED = 6  # spans in a sentence; each costs one more translation of all of it


def translate_unit(unit: Unit, voice: Voice) -> Plan[None]:
    tokens = [new for token in unit.tokens for new in shield(token, voice.tokenizer.can_spell)]
    tokens = calmed(tokens, voice.tokenizer.is_common_word)
    line = Line.of(tokens)
    words = yield from voice.translate(line.text, line.holes)
    spans = [span for span in line.root.descendants() if not is_whole(span, line.text)]
    hints = yield from together(_hints(line, span, voice, len(spans)) for span in spans)
    by_span = dict(zip(map(id, spans), _without_strays(hints), strict=True))
    if not line.root.children:
        tokens = list(line.tokens(words.text, Span(0, len(words.text), None)))
    elif root := project(line.root, line.text, words.text, by_span):
        tokens = list(line.tokens(words.text, root))
    else:
        tokens, words = yield from _between_tags(tokens, voice)
    unit.tokens = shouted(tokens, voice.target)
    unit.confidence = min(unit.confidence, words.confidence)
    unit.warnings += words.warnings


def _hints(line: Line, span: Span, voice: Voice, spans: int) -> Plan[list[str]]:
    """A phrase as it is, translated alone, and translated in quotes within its sentence."""
    before, phrase, after = (
        line.text[: span.start],
        line.text[span.start : span.end].strip(),
        line.text[span.end :],
    )
    texts = [phrase] if phrase else []
    if phrase and spans <= MOST_QUOTED and not QUOTATION.search(line.text):
        texts.append(f'{before}"{phrase}"{after}')
    guesses = yield from together(voice.guess(text, line.holes) for text in texts)
    return [phrase, *guesses[:1], *QUOTATION.findall("".join(guesses[1:]))[:1]]


def _without_strays(hints: list[list[str]]) -> list[list[str]]:
    """A model may put the quotes around another span's words, and none of this span's."""

    def words(texts: list[str]) -> set[str]:
        return set(LONG_WORD.findall(" ".join(texts).casefold()))

    alone = [words(each[:2]) for each in hints]
    every = set[str]().union(*alone)
    return [
        each[:2] if (quoted := words(each[2:])) & every and not quoted & own else each
        for each, own in zip(hints, alone, strict=True)
    ]


def _between_tags(tokens: list[Token], voice: Voice) -> Plan[tuple[list[Token], Words]]:
    prose = [at for at, token in enumerate(tokens) if token.kind is Kind.PROSE]
    parts = yield from together(voice.translate(tokens[at].text, {}) for at in prose)
    tokens = list(tokens)
    for at, part in zip(prose, parts, strict=True):
        tokens[at] = replace(tokens[at], text=part.text)
    return tokens, joined([*parts, Words("", warnings=[faults.IN_PIECES])])
