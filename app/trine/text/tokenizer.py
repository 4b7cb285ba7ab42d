"""Text to tokens and back. Training and serving both use it."""

from pathlib import Path

from sentencepiece import SentencePieceProcessor

WORD_START = "▁"
CLAUSE_ENDS = (",", ";", ":", ".", "!", "?", "–", "—", ")")


class Tokenizer:
    def __init__(self, model: Path | bytes) -> None:
        self._pieces = SentencePieceProcessor(
            model_proto=model.read_bytes() if isinstance(model, Path) else model
        )
        self.size: int = self._pieces.vocab_size()
        self.unknown: int = self._pieces.unk_id()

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
        # T5's output layer is wider than its tokenizer.
        known = [token for token in tokens if token < self.size and token != self.unknown]
        text: str = self._pieces.decode(known)
        return text

    def starts_word(self, token: int) -> bool:
        return str(self._pieces.id_to_piece(token)).startswith(WORD_START)

    def parts(self, tokens: list[int], longest: int) -> list[list[int]]:
        """Cut an overlong sentence: after a clause if it can, else after a word, else anywhere."""
        parts, start = [], 0
        while len(tokens) - start > longest:
            late = range(start + longest, start + longest // 2, -1)
            words = [cut for cut in late if self.starts_word(tokens[cut])]
            clauses = [
                cut for cut in words if self._pieces.id_to_piece(tokens[cut - 1]).endswith(CLAUSE_ENDS)
            ]
            cut = (clauses or words or [start + longest])[0]
            parts.append(tokens[start:cut])
            start = cut
        return [*parts, tokens[start:]]
