"""`trine train translator`: a Transformer from scratch, on the user's pairs or a teacher's."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from trine.errors import InvalidInput
from trine.runtime.bundle import Bundle
from trine.text.corpus import TextPair, read_pairs
from trine.text.spec import TOKENIZER, Direction, TranslatorSpec, tag
from trine.text.tokenizer import Tokenizer
from trine.text.translator import Pair
from trine_training.checkpoint import resumed
from trine_training.export import export
from trine_training.loop import fit
from trine_training.options import Run
from trine_training.text import data
from trine_training.text.batches import Example
from trine_training.text.bundling import compare, write_bundle
from trine_training.text.data import END, START, Parts
from trine_training.text.recipe import FROM_SCRATCH, Lessons, TextRecipe
from trine_training.text.scoring import score
from trine_training.text.sizes import Sizes, plan
from trine_training.text.transformer import Transformer

log = logging.getLogger(__name__)

LONGEST_SENTENCE = 128  # tokens
MOST_EPOCHS = 150
CONSISTENT_FROM = 80  # epochs; a run with fewer gains more from twice the steps
CONSISTENCY = 2.5


@dataclass(frozen=True, kw_only=True)
class Corpus:
    data: Sequence[Path]
    source: str
    target: str
    test: Sequence[Path] = ()

    def __post_init__(self) -> None:
        if tag(self.source) == tag(self.target):
            raise InvalidInput("--source and --target must differ")

    @property
    def way(self) -> Pair:
        return Pair(tag(self.source), tag(self.target))

    def read(self, paths: Sequence[Path]) -> list[TextPair]:
        return read_pairs(paths, self.way.source, self.way.target) if paths else []

    def parts(self, seed: int) -> Parts[TextPair]:
        return data.split(self.read(self.data), self.read(self.test), seed)


def short_enough(examples: list[Example]) -> list[Example]:
    short = [example for example in examples if max(map(len, example)) <= LONGEST_SENTENCE]
    if not short:
        raise InvalidInput(
            f"every pair is over {LONGEST_SENTENCE} tokens; give one sentence a line"
        )
    if len(short) < len(examples):
        log.info("Left out %d pairs over %d tokens.", len(examples) - len(short), LONGEST_SENTENCE)
    return short


def tokenised(
    pairs: Sequence[TextPair], directions: Sequence[Direction], tokenizer: Tokenizer
) -> list[Example]:
    """A second direction is the reverse of the first."""
    sides = [tokenizer.encode_all([pair[side] for pair in pairs]) for side in (0, 1)]
    return short_enough(
        [
            ([*direction.prefix, *source, END], [START, *target, END])
            for side, direction in enumerate(directions)
            for source, target in zip(sides[side], sides[1 - side], strict=True)
        ]
    )


def train_translator(
    parts: Parts[TextPair],
    way: Pair,
    sizes: Sizes,
    run: Run,
    *,
    both: bool = False,
    against: str = "test",
) -> Bundle:
    """`against` begins the scores' names, and says whose the test translations are."""
    sizes = sizes.defaulting(encoder_layers=4, decoder_layers=2)
    # A checkpoint of format 1 was trained on placeholders as they are written.
    literal = resumed(run).get("format_version") == 1
    pairs = parts.train if literal else [data.with_stand_ins(pair) for pair in parts.train]
    pairs = data.with_variants(pairs, run.seed)
    ways = [way, Pair(way.target, way.source)][: 1 + both]
    targets = [each.target for each in ways]
    vocabulary = data.learn_vocabulary(pairs, targets, sizes.vocabulary or 6144)
    tokenizer = Tokenizer(vocabulary)
    directions = [
        Direction(**vars(each), prefix=[tokenizer.token(data.language_tag(each.target))])
        for each in ways
    ]
    train, held = (tokenised(part, directions, tokenizer) for part in (pairs, parts.validation))
    chosen = plan(sizes, tokenizer.size, sum(len(each) for _, each in train), run, MOST_EPOCHS)
    log.info("Width %d, dropout %g.", chosen.shape.width, chosen.dropout)
    spec = TranslatorSpec(
        family="trine",
        architecture=chosen.shape,
        directions=directions,
        # Past the lengths that it has often seen, a model stops early and loses the rest.
        longest_source=max(16, int(np.quantile([len(source) for source, _ in train], 0.9995))),
    )
    lessons = Lessons(
        train=train,
        validation=held,
        batch_tokens=chosen.batch_tokens,
        most_epochs=MOST_EPOCHS,
        smoothing=0.1,
        consistency=CONSISTENCY * bool(chosen.dropout and chosen.epochs >= CONSISTENT_FROM),
    )
    torch.manual_seed(run.seed)
    trained = fit(
        TextRecipe(Transformer(chosen.shape, chosen.dropout), lessons, FROM_SCRATCH, run), run
    )
    network = trained.network
    return export(
        run,
        task="translation",
        spec=spec,
        steps=trained.steps,
        write=lambda folder: write_bundle(folder, network, {TOKENIZER: vocabulary}, halved=True),
        compare=lambda folder, runtime: compare(folder, runtime, network),
        score=lambda bundle, runtime: score(bundle, runtime, ways, parts.test, run, against),
    )
