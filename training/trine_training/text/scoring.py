"""A translator's held-out scores: cased sacreBLEU and chrF, through the code that serves it."""

from collections.abc import Sequence
from contextlib import closing
from itertools import batched

from trine.runtime.bundle import Bundle
from trine.runtime.sessions import Runtime
from trine.text.corpus import TextPair
from trine.text.evaluation import METRICS, translate
from trine.text.translator import Pair, Translator
from trine_training.options import Run


def score(
    bundle: Bundle,
    runtime: Runtime,
    ways: Sequence[Pair],
    test: list[TextPair],
    run: Run,
    prefix: str = "test",
) -> dict[str, float]:
    """On as many of the first pairs as time allows. A second way reads them in reverse."""
    outputs: list[list[str]] = [[] for _ in ways]
    with closing(Translator(bundle).start(runtime)) as model:
        for pairs in run.while_time_lasts(batched(test, 50, strict=False)):
            for side, way in enumerate(ways):
                outputs[side] += translate(model, [pair[side] for pair in pairs], way)
    scored = test[: len(outputs[0])]
    scores = {"test_pairs": float(len(scored))}
    for side, way in enumerate(ways):
        for name, metric in METRICS.items():
            result = metric().corpus_score(outputs[side], [[pair[1 - side] for pair in scored]])
            scores[f"{prefix}_{name}_{way.source}_{way.target}"] = result.score
    return scores
