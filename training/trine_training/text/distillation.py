"""`trine train translator --teacher`: a student learns a larger model's translations.

This is sequence-level distillation (Kim and Rush 2016). The student's encoder is deep and its
decoder shallow, since the decoder runs once for each token (Kasai et al. 2021).
"""

import json
import logging
from contextlib import closing
from dataclasses import replace
from itertools import batched
from pathlib import Path

from trine.errors import InvalidInput
from trine.runtime.bundle import Bundle
from trine.runtime.sessions import Runtime, cuda_fault
from trine.text.corpus import PAIR_FORMATS, TextPair, read_lines
from trine.text.evaluation import translate
from trine.text.markup.tokens import Kind, Token, render, units
from trine.text.segmentation import segment
from trine.text.translator import Pair, Translator
from trine.unpacking import format_of
from trine_training.options import Run
from trine_training.recipe import shuffled
from trine_training.text.data import apart_from, split
from trine_training.text.sizes import Sizes
from trine_training.text.translator import Corpus, train_translator

log = logging.getLogger(__name__)

TEACHING_SHARE = 0.4  # of the budget, at most


def distil(teacher: Translator, corpus: Corpus, sizes: Sizes, run: Run, *, both: bool) -> Bundle:
    way, test = corpus.way, corpus.read(corpus.test)
    if corpus.data[1:] or format_of(corpus.data[0]) in PAIR_FORMATS:
        parts = split(corpus.read(corpus.data), test, run.seed)
        taught = _taught(teacher, [source for source, _ in parts.train], way, run)
        taught = apart_from(taught, parts.validation + parts.test)
        parts, against = replace(parts, train=list(dict.fromkeys(parts.train + taught))), "test"
    else:
        taught = _taught(teacher, _sentences(corpus.data[0], way.source), way, run)
        parts, against = split(taught, test, run.seed), "test" if test else "teacher"
    sizes = sizes.defaulting(encoder_layers=6, decoder_layers=1)
    return train_translator(parts, way, sizes, run, both=both, against=against)


def _sentences(path: Path, language: str) -> list[str]:
    lines = (segment([Token(Kind.PROSE, line)], language) for line in read_lines(path))
    return [render([unit]).strip() for parts in lines for unit in units(parts)]


def _taught(teacher: Translator, sentences: list[str], way: Pair, run: Run) -> list[TextPair]:
    """They are kept in `OUT.taught`, so that a resumed run has the same ones."""
    out = run.out.resolve()
    file, distinct = out.with_name(f"{out.name}.taught"), list(dict.fromkeys(sentences))
    if run.team.leads and not (run.resume and run.checkpoint.exists() and file.exists()):
        mixed = [distinct[at] for at in shuffled(len(distinct), run.seed, 0)]
        _translate_into(file, teacher, mixed, way, run)
    run.team.leaders(0)  # the others wait here
    pairs, known = _kept(file), set(distinct)
    if not all(source in known for source, _ in pairs):
        raise InvalidInput(f"{file} was made from other text; leave --resume out to start again")
    log.info("%s translated %d of %d sentences.", teacher.name, len(pairs), len(distinct))
    return [pair for pair in pairs if all(pair)]


def _translate_into(file: Path, teacher: Translator, texts: list[str], way: Pair, run: Run) -> None:
    """Greedily: a budget buys three times the sentences that a beam would give."""
    done = _kept(file) if run.resume and file.exists() else []
    share = run.lasting(TEACHING_SHARE * run.seconds)
    runtime = Runtime.choose("cpu" if run.device == "cpu" or cuda_fault() else "cuda")
    file.parent.mkdir(parents=True, exist_ok=True)
    with (
        closing(teacher.start(runtime)),
        file.open("a" if done else "w", encoding="ascii", newline="") as out,
    ):
        out.truncate(sum(len(_line(pair)) for pair in done))  # a kill may have cut the last line
        for some in share.while_time_lasts(batched(texts[len(done) :], 500, strict=False)):
            out.writelines(
                map(_line, zip(some, translate(teacher, some, way, beams=1), strict=True))
            )
            out.flush()


def _line(pair: TextPair) -> str:
    return json.dumps(pair) + "\n"


def _kept(file: Path) -> list[TextPair]:
    *whole, _ = file.read_text("ascii").split("\n")
    return [(source, target) for source, target in map(json.loads, whole)]
