"""`trine evaluate` and `trine predict` for text models, through the code that serves requests."""

import asyncio
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import polars as pl
from sacrebleu import BLEU, CHRF

from trine.errors import InvalidInput, listing, validated
from trine.runtime.bundle import Bundle
from trine.runtime.registry import Registry
from trine.runtime.sessions import Runtime
from trine.text.corpus import read_lines, read_pairs
from trine.text.generation.model import LanguageModel, perplexity
from trine.text.generation.schemas import TextScore
from trine.text.job import Job
from trine.text.markup.reader import Source
from trine.text.routes import Router
from trine.text.schemas import TranslateOptions
from trine.text.translator import Pair, Translator

BEAMS = 4
METRICS = {"bleu": BLEU, "chrf": CHRF}


def translate(model: Translator, texts: Sequence[str], pair: Pair, beams: int = BEAMS) -> list[str]:
    options = validated(TranslateOptions, {**vars(pair), "beams": beams})
    job = Job(Router(Registry([model]), {}), [Source.read(text) for text in texts], options)
    return [each.text for each in asyncio.run(job.run()).translations]


def only_pair(model: Translator, source: str | None, target: str | None) -> Pair:
    """The languages that were named, and the model's own for those that were not."""
    fitting = [
        Pair(source or pair.source, target or pair.target)
        for pair in model.directions
        if model.direction(source or pair.source, target or pair.target) is model.directions[pair]
    ]
    if len(fitting) != 1:
        raise InvalidInput(
            f"{model.name} translates {listing(model.directions)}; "
            "choose one with --source and --target"
        )
    return fitting[0]


def evaluate_translator(
    bundle: Bundle,
    runtime: Runtime,
    paths: Sequence[Path],
    source: str | None,
    target: str | None,
    beams: int,
) -> tuple[dict[str, float], list[str]]:
    """The scores, and each one's line as sacreBLEU prints it, with its signature."""
    model = Translator(bundle)
    pair = only_pair(model, source and source.lower(), target and target.lower())
    sources, references = zip(*read_pairs(paths, pair.source, pair.target), strict=True)
    with closing(model.start(runtime)):
        outputs = translate(model, sources, pair, beams)
    scores, lines = {}, []
    for name, kind in METRICS.items():
        result = (metric := kind()).corpus_score(outputs, [references])
        scores[f"{name}_{pair.source}_{pair.target}"] = result.score
        lines.append(result.format(width=2, signature=str(metric.get_signature())))
    return scores, lines


def _scored_lines(
    bundle: Bundle, runtime: Runtime, path: Path
) -> tuple[list[str], list[TextScore]]:
    lines = read_lines(path)
    with closing(LanguageModel(bundle, runtime)) as model:
        return lines, asyncio.run(model.score(lines))


def evaluate_language_model(bundle: Bundle, runtime: Runtime, path: Path) -> dict[str, float]:
    _, scores = _scored_lines(bundle, runtime, path)
    return {"perplexity": perplexity(scores), "tokens": sum(each.tokens for each in scores)}


def predict(bundle: Bundle, runtime: Runtime, path: Path) -> pl.DataFrame:
    if bundle.manifest.task == "translation":
        raise InvalidInput(f"{bundle.name} is a translator; use `trine translate --model`")
    lines, scores = _scored_lines(bundle, runtime, path)
    return pl.DataFrame({"text": lines}).hstack(pl.DataFrame(map(dict, scores)))
