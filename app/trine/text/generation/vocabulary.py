"""A language model's tokens. Rare characters are spelt as bytes, so no text is unknown."""

import re
from collections.abc import Sequence

import numpy as np
from sentencepiece import SentencePieceProcessor

from trine.runtime.arrays import Array
from trine.text.tokenizer import WORD_START

BREAK = re.compile(r"\r\n?|\n")


def lines_of(text: str) -> list[str]:
    return [stripped for line in BREAK.split(text) if (stripped := line.strip())]


class Vocabulary:
    def __init__(self, model: bytes) -> None:
        self._pieces = own = SentencePieceProcessor(model_proto=model)
        self.size: int = own.vocab_size()
        self.start: int = own.bos_id()
        self.end: int = own.eos_id()
        pieces: list[str] = own.id_to_piece(list(range(self.size)))

        def spelling(token: int, piece: str) -> bytes:
            if own.is_byte(token):
                return bytes.fromhex(piece[3:5])  # as in <0x41>
            silent = own.is_control(token) or own.is_unknown(token)
            return b"" if silent else piece.replace(WORD_START, " ").encode()

        self.spellings = [spelling(token, piece) for token, piece in enumerate(pieces)]
        self.writable: Array = np.array([bool(each) and each[0] >= 32 for each in self.spellings])
        self.writable[self.end] = True
        self.word_starts: Array = np.array([each.startswith(b" ") for each in self.spellings])

    def framed(self, lines: Sequence[str]) -> list[list[int]]:
        """Each line's tokens, between the start and the end token."""
        many = len(lines) > 200  # a list starts threads
        encoded = self._pieces.encode(list(lines)) if many else map(self._pieces.encode, lines)
        return [[self.start, *tokens, self.end] for tokens in encoded]
