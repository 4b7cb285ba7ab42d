"""The text recipes through `trine train`, and their models beside T5-small over HTTP."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import sacrebleu
from sacremoses import MosesPunctNormalizer, MosesTokenizer

from benchmarks.harness import find, race, trine
from benchmarks.translation import bleu, over_http
from trine.catalog import FIRST_PULL
from trine.text.corpus import read_pairs


def train(*words: object) -> None:
    subprocess.run([sys.executable, "-m", "trine", "train", *map(str, words)], check=True)


def captions(data: Path, part: str) -> list[Path]:
    return [find(find(data, "multi30k"), f"{part}.{code}") for code in ("en", "de")]


def train_on_captions(data: Path, files: list[Path], *options: object) -> None:
    test = [word for file in captions(data, "test_2016_flickr") for word in ("--test", file)]
    train("translator", *files, "--source", "en", "--target", "de", *test, *options)


def multi30k(data: Path, minutes: float = 80) -> None:
    with tempfile.TemporaryDirectory() as models:
        out = Path(models) / "multi30k"
        train_on_captions(data, captions(data, "train"), "--minutes", minutes, "--out", out)
        as_published(data, out)


def as_published(data: Path, bundle: Path) -> None:
    """Five beams, and BLEU on lower-cased Moses tokens, as Multi30k's own scripts make them."""
    sources, references = zip(
        *read_pairs(captions(data, "test_2016_flickr"), "en", "de"), strict=True
    )
    with trine(bundle.parent, "--offline") as server:
        outputs = over_http(server, sources, beams=5, model=bundle.name)
    normalise, split = MosesPunctNormalizer("de").normalize, MosesTokenizer("de").tokenize
    ours, theirs = (
        [split(normalise(text.lower()), return_str=True) for text in texts]
        for texts in (outputs, references)
    )
    score = sacrebleu.corpus_bleu(ours, [theirs], tokenize="none", force=True).score
    print(f"Multi30k test2016: {score:.2f} as published, and {bleu(outputs, references)} cased")


def tuning(data: Path, models: Path, rounds: int) -> None:
    """T5-small learns the captions, and then teaches a student from their English side alone."""
    pairs, tuned = captions(data, "train"), models / "tuned"
    train_on_captions(data, pairs, "--from", FIRST_PULL, "--out", tuned)
    train_on_captions(
        data, pairs[:1], "--teacher", tuned, "--minutes", 20, "--out", models / "student"
    )
    beside_t5(captions(data, "test_2016_flickr"), "student", models, rounds)


def everyday(data: Path, models: Path, rounds: int) -> None:
    beside_t5([find(data, "tatoeba-test.en-de.tsv")], "everyday-en-de", models, rounds)


def beside_t5(files: list[Path], model: str, models: Path, rounds: int) -> None:
    sources, references = zip(*read_pairs(files, "en", "de"), strict=True)
    with trine(models) as server:
        ours, t5 = (partial(over_http, server, sources, 4, name) for name in (model, "t5-small"))
        outputs = race(
            f"{model}, 4 beams", ours, "T5-small", t5, items=len(sources), unit="/s", rounds=rounds
        )
    print("  BLEU", " against ".join(bleu(each, references) for each in outputs))


def language_models(data: Path) -> None:
    with tempfile.TemporaryDirectory() as temporary:
        texts = {part: Path(temporary) / f"tatoeba-{part}.en" for part in ("train", "test")}
        for part, file in texts.items():
            pairs = read_pairs([find(data, f"tatoeba-{part}.en-de.tsv")], "en", "de")
            file.write_text("\n".join(english for english, _ in pairs), encoding="utf-8")
        for network, sizes in (
            ("transformer", "--width 128 --dropout 0 --steps 2600"),
            ("rnn", "--width 192 --dropout 0.05 --steps 3300"),
        ):
            options = f"--network {network} {sizes} --batch-tokens 4096".split()
            files = texts["train"], "--test", texts["test"], "--out", Path(temporary) / network
            train("language-model", *files, *options)
