"""Text to tokens and back. Training and serving both use it."""

from functools import lru_cache
from pathlib import Path

from sentencepiece import SentencePieceProcessor

from trine.text.spelling import GAP

WORD_START = "▁"
CLAUSE_ENDS = (",", ";", ":", ".", "!", "?", "–", "—", ")")


class Tokenizer:
    def __init__(self, model: Path | bytes) -> None:
        self._pieces = SentencePieceProcessor(
            model_proto=model.read_bytes() if isinstance(model, Path) else model
        )
        self.size: int = self._pieces.vocab_size()
        self.unknown: int = self._pieces.unk_id()
        self._surfaces = [
            "" if self._pieces.is_control(token) else piece.replace(WORD_START, " ")
            for token, piece in enumerate(self._pieces.id_to_piece(list(range(self.size))))
        ]
        self._surfaces[self.unknown] = GAP
        self._knows = lru_cache(maxsize=4096)(self._knows_uncached)

    def token(self, piece: str) -> int:
        token: int = self._pieces.piece_to_id(piece)
        return token

    def encode(self, text: str) -> list[int]:
        tokens: list[int] = self._pieces.encode(text)
        return tokens

    def encode_all(self, texts: list[str]) -> list[list[int]]:
        """For a corpus: it starts threads, which costs more than a few sentences do."""
        tokens: list[list[int]] = self._pieces.encode(texts)
        return tokens

    def decode(self, tokens: list[int]) -> str:
        """The unknown token becomes `GAP`."""
        # T5's output layer is wider than its tokenizer.
        pieces = [self._surfaces[token] for token in tokens if token < self.size]
        return "".join(pieces).strip()

    def can_spell(self, text: str) -> bool:
        return all(map(self._knows, set(text)))

    def _knows_uncached(self, character: str) -> bool:
        return self.unknown not in self.encode(character)

    def starts_word(self, token: int) -> bool:
        return self._surfaces[token].startswith(" ")

    def parts(self, tokens: list[int], longest: int) -> list[list[int]]:
        """Cut an overlong sentence: after a clause if it can, else after a word, else anywhere."""
        parts, start = [], 0
        while len(tokens) - start > longest:
            late = range(start + longest, start + longest // 2, -1)
            words = [cut for cut in late if self.starts_word(tokens[cut])]
            clauses = [
                cut for cut in words if self._surfaces[tokens[cut - 1]].endswith(CLAUSE_ENDS)
            ]
            cut = (clauses or words or [start + longest])[0]
            parts.append(tokens[start:cut])
            start = cut
        return [*parts, tokens[start:]]
