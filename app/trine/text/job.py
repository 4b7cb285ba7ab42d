"""One request's way from texts to sentences, through the engine, and back to texts."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from trine.runtime.offload import offload
from trine.text.engine import Engine
from trine.text.schemas import Translation
from trine.text.search import Hypothesis, Sentence
from trine.text.segmentation import Piece, segment
from trine.text.shielding import Shielded, shield
from trine.text.spec import MOST_POSITIONS, Direction, TranslatorSpec, language
from trine.text.spelling import GAP, respell
from trine.text.tokenizer import Tokenizer

INLINE_CHARACTERS = 2_000  # about a millisecond of splitting and tokenising

CUT_SHORT = "a sentence was stopped at its length limit"
LEFT_AS_IT_WAS = "a sentence got no translation, and was left as it was"
IN_PIECES = "a sentence was translated in pieces, around characters that the model cannot spell"
UNSPELLABLE = "the model meant a character that it cannot spell, and it was left out"


@dataclass(frozen=True)
class Draft:
    """A sentence on its way in. An overlong one has several parts."""

    source: Shielded
    parts: list[list[int]]


@dataclass(frozen=True)
class TranslationJob:
    spec: TranslatorSpec
    tokenizer: Tokenizer
    engine: Engine
    direction: Direction
    beams: int

    async def translate(self, texts: Sequence[str]) -> list[Translation]:
        source = language(self.direction.source)
        inline = sum(map(len, texts)) + 20 * len(texts) < INLINE_CHARACTERS
        pieces = await offload(
            lambda: [list(segment(text, source)) for text in texts], inline=inline
        )
        return await self._translate(pieces, inline)

    async def _translate(self, texts: list[list[Piece]], inline: bool) -> list[Translation]:
        def prepare() -> tuple[list[Draft], list[Sentence]]:
            drafts = [
                self._draft(piece.text) for text in texts for piece in text if piece.translate
            ]
            return drafts, [self._sentence(part) for draft in drafts for part in draft.parts]

        drafts, sentences = await offload(prepare, inline=inline)
        results = iter(await self.engine.run(sentences))
        done = await offload(
            lambda: [self._finish(each, results) for each in drafts], inline=inline
        )
        # Where the model lost a stand-in, the words around it go again. They hold none.
        lost = [draft.source.pieces() for draft, each in zip(drafts, done, strict=True) if not each]
        again = iter(await self._translate(lost, inline) if lost else [])
        translated = (each or _warned(next(again), IN_PIECES) for each in done)
        return await offload(lambda: [_joined(text, translated) for text in texts], inline=inline)

    def _draft(self, text: str) -> Draft:
        source = shield(text, self.tokenizer.can_spell)
        tokens = self.tokenizer.encode(source.text)
        # A sentence that is mostly stand-ins goes straight to being translated in pieces.
        if not tokens or len(source.originals) * 2 > len(source.text.split()):
            return Draft(source, [])
        return Draft(source, self.tokenizer.parts(tokens, self.spec.longest_source))

    def _sentence(self, tokens: list[int]) -> Sentence:
        framed = [*self.direction.prefix, *tokens, self.spec.architecture.end_token]
        return Sentence(framed, self.beams, min(3 * len(tokens) + 16, MOST_POSITIONS))

    def _finish(self, draft: Draft, results: Iterator[Hypothesis]) -> Translation | None:
        """None if the sentence has to be translated in pieces."""
        own = list(islice(results, len(draft.parts)))
        text, warnings = "", [] if all(result.complete for result in own) else [CUT_SHORT]
        for part, result in zip(draft.parts, own, strict=True):
            words = respell(self.tokenizer.decode(result.tokens), language(self.direction.target))
            if GAP in words:
                words = words.replace(GAP, "").strip()
                warnings.append(UNSPELLABLE)
            if not words:
                words = self.tokenizer.decode(part)
                warnings.append(LEFT_AS_IT_WAS)
            text += " " + words if text and self.tokenizer.starts_word(part[0]) else words
        if (restored := draft.source.restore(text)) is None:
            return None
        confidence = round(math.exp(min((result.score for result in own), default=0)), 4)
        return Translation(
            text=restored or draft.source.text, confidence=confidence, warnings=warnings
        )


def _warned(translation: Translation, warning: str) -> Translation:
    translation.warnings.append(warning)
    return translation


def _joined(pieces: list[Piece], translated: Iterator[Translation]) -> Translation:
    sentences = [next(translated) for piece in pieces if piece.translate]
    texts = (sentence.text for sentence in sentences)
    return Translation(
        text="".join(next(texts) if piece.translate else piece.text for piece in pieces),
        confidence=min((sentence.confidence for sentence in sentences), default=1.0),
        warnings=list(dict.fromkeys(each for sentence in sentences for each in sentence.warnings)),
    )
