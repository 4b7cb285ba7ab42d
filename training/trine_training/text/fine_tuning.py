"""`trine train translator --from`: a T5, Marian or Trine translator learns the user's pairs."""

import logging
import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from safetensors.numpy import load_file

from trine.errors import InvalidInput
from trine.runtime.bundle import Bundle
from trine.runtime.sessions import Runtime
from trine.text.corpus import TextPair
from trine.text.spec import TARGET_TOKENIZER, TOKENIZER, VOCABULARY, WEIGHTS, Direction
from trine.text.tokenizer import Tokenizer
from trine.text.translator import Pair, Translator
from trine_training.export import export
from trine_training.loop import fit
from trine_training.options import Run
from trine_training.recipe import Tuning
from trine_training.text.batches import Example
from trine_training.text.bundling import compare, write_bundle
from trine_training.text.data import Parts, with_stand_ins
from trine_training.text.recipe import Lessons, TextRecipe
from trine_training.text.scoring import score
from trine_training.text.sizes import Sizes
from trine_training.text.transformer import Transformer
from trine_training.text.translator import short_enough

log = logging.getLogger(__name__)

SCORING_SHARE = 0.06  # of the budget, before training and again after it
RATE_PER_WEIGHT = 2e-3  # Adam's steps ignore the weights' size, and T5's are several times Marian's
MOST_EPOCHS = 10


def fine_tune(
    base: Translator, parts: Parts[TextPair], way: Pair, sizes: Sizes, run: Run
) -> Bundle:
    if sizes.vocabulary or sizes.width or sizes.encoder_layers or sizes.decoder_layers:
        raise InvalidInput(
            "--from keeps the model's sizes; leave out the vocabulary, width and layers"
        )
    folder, held = base.bundle.folder, base.manifest.files
    if VOCABULARY in held and TARGET_TOKENIZER not in held:
        raise InvalidInput(
            f"{base.name} lacks its target.spm; pull it again, or name its checkpoint"
        )
    original = base.direction(way.source, way.target)
    assert original is not None
    direction = Direction(**vars(way), prefix=original.prefix)
    # The other directions fade, and as the user's own model it answers only by name.
    spec = base.spec.model_copy(update={"family": "trine", "directions": [direction]})
    cuda = run.torch_device.type == "cuda"
    lessons = Lessons(
        train=_tokenised(base, direction, parts.train),
        validation=_tokenised(base, direction, parts.validation[: None if cuda else 100]),
        batch_tokens=sizes.batch_tokens or (4096 if cuda else 768),
        most_epochs=MOST_EPOCHS,
    )

    began, before = time.monotonic(), dict[str, float]()
    if run.team.leads:
        share = run.lasting(SCORING_SHARE * run.seconds)
        before = score(base.bundle, Runtime.choose("cpu"), [way], parts.test, share, "before")
        log.info("Before: %s.", ", ".join(f"{name} {value:.4g}" for name, value in before.items()))
    scoring_seconds = time.monotonic() - began

    tensors = load_file(folder / WEIGHTS)
    spread = np.median([each.std(dtype=np.float32) for each in tensors.values() if each.ndim > 1])
    brief = not cuda and run.seconds < 3600  # too few epochs for dropout to repay its cost
    dropout = sizes.dropout if sizes.dropout is not None else 0.0 if brief else 0.1
    network = Transformer.holding(spec.architecture, tensors, dropout)
    halved = tensors["embedding.weight"].dtype == np.float16
    del tensors
    network.embedding.requires_grad_(False)  # words that the pairs lack keep their meaning
    tuning = Tuning(
        learning_rate=RATE_PER_WEIGHT * float(spread),
        most_steps=100,
        betas=(0.9, 0.98),
        half_precision=True,
        validations=10 if cuda else 5,
        export_seconds=12 + 1.1 * scoring_seconds,
    )
    trained = fit(TextRecipe(network, lessons, tuning, run), run)

    def after(bundle: Bundle, runtime: Runtime) -> dict[str, float]:
        same_pairs = parts.test[: int(before["test_pairs"])]
        return before | score(
            bundle, runtime, [way], same_pairs, replace(run, minutes=None, steps=1)
        )

    files = {
        x: (folder / x).read_bytes() for x in (TOKENIZER, TARGET_TOKENIZER, VOCABULARY) if x in held
    }
    credits = run.provenance.credit, base.manifest.provenance.credit
    run.provenance.credit = "; ".join(filter(None, credits)) or None
    return export(
        run,
        task="translation",
        spec=spec,
        steps=trained.steps,
        write=lambda out: write_bundle(out, trained.network, files, halved=halved),
        compare=lambda out, runtime: compare(out, runtime, trained.network),
        score=after,
    )


def _tokenised(base: Translator, direction: Direction, pairs: Sequence[TextPair]) -> list[Example]:
    shape, folder = base.spec.architecture, base.bundle.folder
    files = TOKENIZER, TARGET_TOKENIZER if TARGET_TOKENIZER in base.manifest.files else TOKENIZER
    sides = zip(*map(with_stand_ins, pairs), strict=True)
    sources, targets = (
        Tokenizer.read(folder, file).encode_all(list(texts))
        for file, texts in zip(files, sides, strict=True)
    )
    return short_enough(
        [
            (
                [*direction.prefix, *source, shape.end_token],
                [shape.start_token, *target, shape.end_token],
            )
            for source, target in zip(sources, targets, strict=True)
        ]
    )
