"""T5-small in CTranslate2, with 8-bit weights."""

import shutil
from pathlib import Path

import ctranslate2
from sentencepiece import SentencePieceProcessor

from trine.catalog import FIRST_PULL
from trine.text.spec import TOKENIZER

PROMPT = "translate English to German: "


def convert(models: Path, folder: str) -> None:
    ctranslate2.converters.TransformersConverter(FIRST_PULL).convert(folder, None, "int8", True)
    shutil.copy(models / "t5-small" / TOKENIZER, folder)


class Translator:
    def __init__(self, folder: str, workers: int, threads: int) -> None:
        self._pieces = SentencePieceProcessor(f"{folder}/{TOKENIZER}")
        self._engine = ctranslate2.Translator(
            folder, "cpu", inter_threads=workers, intra_threads=threads
        )

    def __call__(self, texts: list[str], batch: int = 0, beams: int = 1) -> list[str]:
        tokens = [[*self._pieces.encode(PROMPT + text, out_type=str), "</s>"] for text in texts]
        results = self._engine.translate_batch(tokens, max_batch_size=batch, beam_size=beams)
        return [self._pieces.decode(result.hypotheses[0]) for result in results]
