"""Translates a line's words: tries, checks the result, tries otherwise, and repairs."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import count as count_from

import regex

from trine.text.markup.tokens import LETTER, Kind, Token
from trine.text.search import Sentence
from trine.text.segmentation import middle
from trine.text.sentence import faults, spelling
from trine.text.sentence.casing import sentence_case
from trine.text.sentence.line import AROUND_HOLES, FIRST_HOLE, HOLE
from trine.text.sentence.plans import Plan, together
from trine.text.sentence.spelling import GAP, RULES, respell
from trine.text.sentence.stand_ins import Masked, Style
from trine.text.spec import MOST_POSITIONS, Direction, TranslatorSpec, language
from trine.text.tokenizer import Tokenizer

MOST_HOLES = 8  # more stand-ins in one sentence confuse a model
FEWEST_TO_SPLIT = 8  # words
NO_BREAK = regex.compile(r"(?<!\S)(\S++)([\xa0\u202f])(?=(\S+))")

Holes = Mapping[str, list[Token]]


@dataclass(frozen=True)
class Words:
    text: str
    confidence: float = 1.0
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Attempt:
    masked: Masked
    words: Words
    lost: int  # stand-ins
    unspelt: bool
    disordered: bool

    @property
    def badness(self) -> tuple[bool, ...]:
        return self.unspelt, bool(self.lost), self.disordered, bool(self.words.warnings)


@dataclass(frozen=True)
class Voice:
    """One model, in one direction."""

    spec: TranslatorSpec
    tokenizer: Tokenizer
    direction: Direction
    beams: int

    @property
    def target(self) -> str:
        return language(self.direction.target)

    def translate(self, text: str, holes: Holes) -> Plan[Words]:
        """The result has each of the text's holes exactly once, and its outer whitespace."""
        if not LETTER.search(text):
            return Words(text)
        before, core, after = text.partition(text.strip())
        words = yield from self._translate(core, holes)
        if changed := faults.changed_numbers(core, words.text):
            words = yield from self._keeping(changed, core, holes)
        return replace(words, text=before + words.text + after)

    def guess(self, text: str, holes: Holes) -> Plan[str]:
        """One try, unchecked."""
        masked = Masked.of(text, holes, Style.CODES, self.tokenizer.can_spell)
        if len(self.tokenizer.encode(masked.text)) > self.spec.longest_source:
            return ""
        return (yield from self._attempt(masked, holes)).words.text

    def _keeping(self, numbers: set[str], text: str, holes: Holes) -> Plan[Words]:
        """Again, with a hole for each of these numbers."""
        free = map(chr, count_from(FIRST_HOLE + len(holes)))
        kept: dict[str, str] = {}

        def as_hole(found: re.Match[str]) -> str:
            if found[0] not in numbers or not HOLE.match(hole := next(free)):
                return found[0]
            kept[hole] = found[0]
            return hole

        holed = faults.NUMBER.sub(as_hole, text)
        more = {hole: [Token(Kind.KEPT, number)] for hole, number in kept.items()}
        words = yield from self._translate(holed, {**holes, **more})
        return replace(words, text=words.text.translate(str.maketrans(kept)))

    def _translate(self, text: str, holes: Holes) -> Plan[Words]:
        count = len(HOLE.findall(text))
        # A model cannot count repeats, and loses what follows them.
        if count > MOST_HOLES or (
            len(text.split()) >= FEWEST_TO_SPLIT and faults.longest_repeat(text)
        ):
            return (yield from self._in_halves(text, holes))
        masked = Masked.of(text, holes, Style.CODES, self.tokenizer.can_spell)
        if len(self.tokenizer.encode(masked.text)) > self.spec.longest_source and len(text) > 3:
            return (yield from self._in_halves(text, holes))
        tries = [(yield from self._attempt(masked, holes))]
        if any(tries[0].badness):
            tries += yield from together(self._retries(tries[0], holes))
        best = min(tries, key=lambda attempt: attempt.badness)
        if best.lost or best.unspelt:
            coded = (each for each in tries if not each.unspelt and each.masked.coded)
            if count > 2 or (best := next(coded, best)).unspelt or not best.masked.coded:
                return (yield from self._divided(text, holes, count))
            repaired = best.masked.repaired(best.words.text)
            if not _in_order(text, repaired, holes):
                return (yield from self._in_pieces(text, holes))
            return Words(repaired, best.words.confidence, [*best.words.warnings, faults.REPLACED])
        if best.disordered:
            return (yield from self._in_pieces(text, holes))
        if best.words.warnings and len(text.split()) >= FEWEST_TO_SPLIT:
            halves = yield from self._in_halves(text, holes)
            if faults.LOOPING in best.words.warnings or faults.COPIED not in halves.warnings:
                return halves
        return best.words

    def _retries(self, first: Attempt, holes: Holes) -> list[Plan[Attempt]]:
        source, strict = first.masked.source, first.unspelt
        masks = [first.masked] if strict else []
        if first.masked.stand_ins:
            others = (Masked.of(source, holes, style, None) for style in Style)
            masks += [each for each in others if each != first.masked]
        retries = [self._attempt(each, holes, strict=strict) for each in masks]
        if first.words.warnings and (prose := _as_sentence(source)) != source:
            retries.append(self._attempt(first.masked, holes, strict=strict, reworded=prose))
        return retries

    def _attempt(
        self, masked: Masked, holes: Holes, *, strict: bool = False, reworded: str | None = None
    ) -> Plan[Attempt]:
        """`strict` forbids the unknown token."""
        source = masked.source
        text = (replace(masked, source=reworded) if reworded else masked).text
        tokens, repeats = self.tokenizer.encode(text), faults.longest_repeat(text)
        (result,) = yield [
            Sentence(
                [*self.direction.prefix, *tokens, self.spec.architecture.end_token],
                self.beams,
                min(3 * len(tokens) + 16, MOST_POSITIONS),
                self.tokenizer.unknown if strict or self.target not in RULES else None,
                stop_loops=not repeats,
            )
        ]
        output = HOLE.sub("", respell(self.tokenizer.decode(result.tokens), self.target))
        if "1" in masked.stand_ins.values():
            output = spelling.with_digit_one(output, self.target)
        if self.target == "ro" and text == text.translate(spelling.COMMAS_BELOW):
            output = output.translate(spelling.COMMAS_BELOW)
        warnings = []
        if not result.complete or faults.loops(repeats, output):
            output, warnings = faults.without_loops(text, output), [faults.LOOPING]
        elif 2 * len(result.tokens) < len(tokens) - 4:
            warnings = [faults.SHORT]
        output, lost = masked.unmask(output)
        if not LETTER.search(output):
            output, lost, warnings = source, 0, [faults.SHORT, faults.COPIED]
        elif faults.is_copy(source, output):
            warnings.append(faults.COPIED)
        words = Words(_punctuated(source, output), round(math.exp(result.score), 4), warnings)
        return Attempt(masked, words, lost, GAP in output, not _in_order(source, output, holes))

    def _divided(self, text: str, holes: Holes, count: int) -> Plan[Words]:
        if count > 2 and len(text.split()) >= FEWEST_TO_SPLIT:
            return (yield from self._in_halves(text, holes))
        return (yield from self._in_pieces(text, holes))

    def _in_halves(self, text: str, holes: Holes) -> Plan[Words]:
        cut = middle(text)
        halves = yield from together(self.translate(x, holes) for x in (text[:cut], text[cut:]))
        return joined(halves)

    def _in_pieces(self, text: str, holes: Holes) -> Plan[Words]:
        """It reads worse, and can lose or move nothing."""
        pieces = AROUND_HOLES.split(text)
        words = joined((yield from together(self.translate(piece, holes) for piece in pieces)))
        return replace(words, warnings=[*words.warnings, faults.IN_PIECES])


def joined(parts: list[Words]) -> Words:
    return Words(
        "".join(part.text for part in parts),
        min(part.confidence for part in parts),
        list(dict.fromkeys(warning for part in parts for warning in part.warnings)),
    )


def _as_sentence(label: str) -> str:
    """Models copy a label more often than the sentence that it could be."""
    prose = sentence_case(label) if label.istitle() else label[0].upper() + label[1:]
    return prose + "." * (label[-1].isalnum() or bool(HOLE.match(label[-1])))


def _in_order(source: str, translation: str, holes: Holes) -> bool:
    before, after = (
        [hole for hole in HOLE.findall(text) if any(token.ordered for token in holes[hole])]
        for text in (source, translation)
    )
    return before == after


def _punctuated(source: str, translation: str) -> str:
    """A label gains no full stop and keeps its colon. No-break spaces return where they can."""
    if source[-1] in ":,;" and translation[-1] not in ":,;：，；":
        translation = translation.rstrip(". ") + source[-1]
    elif source[-1].isalnum() or HOLE.match(source[-1]):
        translation = translation.rstrip(". ")
    for found in NO_BREAK.finditer(source):
        translation = translation.replace(f"{found[1]} {found[3]}", found[0] + found[3], 1)
    return translation
