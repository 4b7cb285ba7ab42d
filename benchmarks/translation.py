"""T5-small against CTranslate2 for speed, and against `transformers` for quality."""

import tempfile
from functools import partial
from pathlib import Path

import ctranslate2
import sacrebleu
import torch
import transformers
from sentencepiece import SentencePieceProcessor

from benchmarks.harness import Server, fastest, race, seconds, trine
from trine.catalog import FIRST_PULL, load_model
from trine.runtime.cpus import usable_cpus
from trine.runtime.sessions import Runtime
from trine.text.search import Sentence

PROMPT = "translate English to German: "
LONGEST_OUTPUT = 256


def news(data: Path) -> tuple[list[str], list[str]]:
    english, german = ((data / f"newstest2014.{code}").read_text("utf-8") for code in ("en", "de"))
    return english.rstrip("\n").split("\n"), german.rstrip("\n").split("\n")


def over_http(
    server: Server, texts: list[str], beams: int = 1, model: str = "t5-small"
) -> list[str]:
    body = {"model": model, "text": texts, "source": "en", "target": "de", "beams": beams}
    return [each["text"] for each in server.post("/v1/translate", body)["translations"]]


def bleu(texts: list[str], references: list[str]) -> str:
    return f"{sacrebleu.corpus_bleu(texts, [references]).score:.2f}"


def speed(data: Path, models: Path, rounds: int) -> None:
    sources, references = (side[::3][:1000] for side in news(data))
    cpus = usable_cpus()
    with trine(models) as server, tempfile.TemporaryDirectory() as folder:
        ctranslate2.converters.TransformersConverter(FIRST_PULL).convert(folder, None, "int8", True)
        pieces = SentencePieceProcessor(str(models / "t5-small/tokenizer.model"))
        peers = {
            shape: ctranslate2.Translator(
                folder, "cpu", inter_threads=shape[0], intra_threads=shape[1]
            )
            for shape in {(cpus, 1), (1, cpus), (1, 1)}
        }

        def peer(
            texts: list[str], shape: tuple[int, int], batch: int = 0, beams: int = 1
        ) -> list[str]:
            tokens = [[*pieces.encode(PROMPT + text, out_type=str), "</s>"] for text in texts]
            results = peers[shape].translate_batch(tokens, max_batch_size=batch, beam_size=beams)
            return [pieces.decode(result.hypotheses[0]) for result in results]

        for beams, count in ((1, 1000), (4, 200)):
            texts, wanted = sources[:count], references[:count]
            options = [((cpus, 1), size // beams) for size in (32, 64, 128, 256)]
            options.append(((1, cpus), 64))
            best = fastest({each: seconds(partial(peer, texts, *each, beams)) for each in options})
            ours, theirs = (
                partial(over_http, server, texts, beams),
                partial(peer, texts, *best, beams),
            )
            name = f"CTranslate2 int8, (workers, threads) and batch {best}"
            work = f"{count} sentences, {beams} beams"
            outputs = race(work, ours, name, theirs, items=count, rounds=rounds)
            print("  BLEU:", " and ".join(bleu(each, wanted) for each in outputs), flush=True)

        def singly(translate, *options):
            return lambda: [translate([text], *options) for text in sources[::16][:60]]

        shape = fastest({each: seconds(singly(peer, each)) for each in {(1, 1), (1, cpus)}})
        ours, name = singly(partial(over_http, server)), f"CTranslate2 int8, {shape[1]} threads"
        race("One sentence at a time", ours, name, singly(peer, shape), items=60, rounds=rounds)


def quality(data: Path, models: Path) -> None:
    """All of newstest2014, greedy."""
    sources, references = news(data)
    with trine(models) as server:
        served = over_http(server, sources)
        alone = [over_http(server, [text])[0] for text in sources[::10]]
    same = sum(a == b for a, b in zip(alone, served[::10], strict=True))
    print(f"Trine over HTTP, int8: BLEU {bleu(served, references)}")
    print(f"  the same alone as in bulk: {same} of {len(alone)}", flush=True)

    tokenizer = transformers.AutoTokenizer.from_pretrained(FIRST_PULL)
    prompts = tokenizer([PROMPT + text for text in sources]).input_ids
    expected = _reference_tokens(tokenizer, prompts)
    decoded = partial(tokenizer.batch_decode, skip_special_tokens=True)
    print(f"transformers, fp32: BLEU {bleu(decoded(expected), references)}", flush=True)
    for precision in ("fp32", "int8"):
        model = load_model(models / "t5-small", Runtime.choose("cpu", precision=precision))
        results = model.queue.submit(
            [Sentence(each, 1, LONGEST_OUTPUT) for each in prompts]
        ).result()
        model.close()
        tokens = [result.tokens for result in results]
        same = sum(a == b for a, b in zip(tokens, expected, strict=True))
        print(f"Trine's engine alone, {precision}: BLEU {bleu(decoded(tokens), references)}")
        print(f"  the same tokens as transformers: {same} of {len(prompts)}", flush=True)


def _reference_tokens(tokenizer, prompts: list[list[int]]) -> list[list[int]]:
    model = transformers.T5ForConditionalGeneration.from_pretrained(FIRST_PULL)
    order, found = sorted(range(len(prompts)), key=lambda index: len(prompts[index])), {}
    for start in range(0, len(order), 32):
        chosen = order[start : start + 32]
        batch = tokenizer.pad(
            {"input_ids": [prompts[index] for index in chosen]}, return_tensors="pt"
        )
        with torch.inference_mode():
            rows = model.generate(**batch, max_new_tokens=LONGEST_OUTPUT)[:, 1:].tolist()
        for index, row in zip(chosen, rows, strict=True):
            found[index] = row[: [*row, tokenizer.eos_token_id].index(tokenizer.eos_token_id)]
    return [found[index] for index in range(len(prompts))]
