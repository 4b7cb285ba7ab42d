"""Text to tokens and back. Training and serving both use it."""

import json
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Self

from sentencepiece import SentencePieceProcessor

from trine.text.sentence.spelling import GAP
from trine.text.spec import TOKENIZER, VOCABULARY

WORD_START = "▁"


class Tokenizer:
    def __init__(self, model: bytes, vocabulary: Sequence[str] | None = None) -> None:
        """`vocabulary` lists the pieces by id, for models that do not use SentencePiece's ids."""
        self._pieces = own = SentencePieceProcessor(model_proto=model)
        spelt: list[str] = own.id_to_piece(list(range(own.vocab_size())))
        self._ids = {piece: token for token, piece in enumerate(vocabulary or spelt)}
        self.size = len(vocabulary or spelt)
        self.unknown = self._ids[spelt[own.unk_id()]]
        self._renumbered = [self._ids.get(x, self.unknown) for x in spelt] if vocabulary else []
        silent = {piece for token, piece in enumerate(spelt) if own.is_control(token)}
        self._surfaces = [
            "" if piece in silent or piece.startswith(">>") else piece.replace(WORD_START, " ")
            for piece in vocabulary or spelt
        ]
        self._surfaces[self.unknown] = GAP
        self._knows = lru_cache(maxsize=4096)(self._knows_uncached)

    @classmethod
    def read(cls, folder: Path, file: str = TOKENIZER) -> Self:
        listed = folder / VOCABULARY
        vocabulary = json.loads(listed.read_bytes()) if listed.exists() else None
        return cls((folder / file).read_bytes(), vocabulary)

    def token(self, piece: str) -> int:
        return self._ids[piece]

    def encode(self, text: str) -> list[int]:
        return self._numbered(self._pieces.encode(text))

    def encode_all(self, texts: list[str]) -> list[list[int]]:
        """For a corpus: it starts threads, which costs more than a few sentences do."""
        return [self._numbered(tokens) for tokens in self._pieces.encode(texts)]

    def _numbered(self, tokens: list[int]) -> list[int]:
        return [self._renumbered[token] for token in tokens] if self._renumbered else tokens

    def decode(self, tokens: list[int]) -> str:
        """The unknown token becomes `GAP`."""
        # An output layer can be wider than its tokenizer.
        pieces = [self._surfaces[token] for token in tokens if token < self.size]
        return "".join(pieces).strip()

    def can_spell(self, text: str) -> bool:
        return all(map(self._knows, set(text)))

    def _knows_uncached(self, character: str) -> bool:
        """Normalising counts as losing: it would turn `m²` into `m2`. Wide punctuation may go."""
        if character.isspace() or character in "，！？：；（）":
            return True
        return character != GAP and self.decode(self.encode(character)) == character

    def is_common_word(self, word: str) -> bool:
        """Whether the vocabulary has the word whole, and not also as an acronym."""
        return len(self.encode(word)) == 1 < len(self.encode(word.upper()))
