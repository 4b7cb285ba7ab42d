"""`trine train language-model`: a Transformer or an RNN that predicts each line's next token."""

import asyncio
import logging
from contextlib import closing
from dataclasses import replace
from itertools import batched
from pathlib import Path
from typing import Literal

import numpy as np
import torch

from trine.runtime.bundle import Bundle
from trine.runtime.sessions import Runtime
from trine.text.corpus import read_lines
from trine.text.generation.model import LanguageModel, perplexity
from trine.text.generation.schemas import TextScore
from trine.text.generation.vocabulary import Vocabulary
from trine.text.spec import TOKENIZER, LanguageSpec
from trine_training.export import export
from trine_training.loop import fit
from trine_training.options import Run
from trine_training.text import data
from trine_training.text.batches import Example
from trine_training.text.bundling import compare, write_bundle
from trine_training.text.recipe import FROM_SCRATCH, Lessons, TextRecipe
from trine_training.text.recurrent import Recurrent, as_recurrent
from trine_training.text.sizes import NARROW, Sizes, plan
from trine_training.text.transformer import Transformer
from trine_training.text.trigram import trigram_log_probabilities

log = logging.getLogger(__name__)

NetworkName = Literal["transformer", "rnn"]
LONGEST_CONTEXT = 256
MOST_EPOCHS = 40
VALIDATION_TOKENS = 20_000


def train_language_model(
    path: Path, test: Path | None, kind: NetworkName, sizes: Sizes, run: Run
) -> Bundle:
    parts = data.split(_distinct_lines(path), _distinct_lines(test) if test else None, run.seed)
    pieces = data.learn_vocabulary(parts.train, [], sizes.vocabulary or 4096, spells_all=True)
    vocabulary = Vocabulary(pieces)
    train, held = (
        vocabulary.framed([line for (line,) in part]) for part in (parts.train, parts.validation)
    )
    lengths = [len(tokens) for tokens in train]
    context = int(np.clip(np.quantile(lengths, 0.9995), 16, LONGEST_CONTEXT))
    recurrent = kind == "rnn"
    sizes = sizes.defaulting(decoder_layers=2 if recurrent else 3)
    chosen = plan(sizes, vocabulary.size, sum(lengths), run, MOST_EPOCHS)
    log.info("Width %d, dropout %g.", chosen.shape.width, chosen.dropout)
    # Relative positions let a window start anywhere in a long line.
    shape = (
        as_recurrent(chosen.shape)
        if recurrent
        else chosen.shape.model_copy(update={"positions": "relative"})
    )
    spec = LanguageSpec(architecture=shape, context=context)
    lessons = Lessons(
        train=_cut(train, context),
        validation=_cut(held, context)[: int(VALIDATION_TOKENS // min(np.mean(lengths), context))],
        batch_tokens=chosen.batch_tokens,
        most_epochs=MOST_EPOCHS,
    )
    torch.manual_seed(run.seed)
    network = (Recurrent if recurrent else Transformer)(spec.architecture, chosen.dropout)
    rate = 1e-2 * min(1, NARROW / shape.width) ** 0.5
    tuning = replace(FROM_SCRATCH, learning_rate=rate, most_steps=300, export_seconds=6)
    trained = fit(TextRecipe(network, lessons, tuning, run), run)

    def score(bundle: Bundle, runtime: Runtime) -> dict[str, float]:
        lines, scores = [line for (line,) in parts.test], list[TextScore]()
        with closing(LanguageModel(bundle, runtime)) as model:
            for some in run.while_time_lasts(batched(lines, 200, strict=False)):
                scores += asyncio.run(model.score(some))
        scored = vocabulary.framed(lines[: len(scores)])
        baseline = trigram_log_probabilities(train, scored, vocabulary.size)
        return {
            "test_perplexity": perplexity(scores),
            "trigram_perplexity": float(np.exp(-baseline.mean())),
            "test_tokens": len(baseline),
        }

    return export(
        run,
        task="text-generation",
        spec=spec,
        steps=trained.steps,
        write=lambda folder: write_bundle(
            folder, trained.network, {TOKENIZER: pieces}, halved=True
        ),
        compare=lambda folder, runtime: compare(folder, runtime, trained.network),
        score=score,
    )


def _distinct_lines(path: Path) -> list[tuple[str]]:
    lines = read_lines(path)
    distinct = [(line,) for line in dict.fromkeys(lines)]
    log.info("%s: %d lines, less %d duplicates.", path.name, len(lines), len(lines) - len(distinct))
    return distinct


def _cut(lines: list[list[int]], context: int) -> list[Example]:
    """A long line's pieces share a token, so that each token is predicted once."""
    return [
        ([], tokens[start : start + context + 1])
        for tokens in lines
        for start in range(0, len(tokens) - 1, context)
    ]
