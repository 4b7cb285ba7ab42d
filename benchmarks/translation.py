"""T5-small against CTranslate2 for speed, and against `transformers` for quality."""

import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import sacrebleu
import torch
import transformers

from benchmarks import ct2
from benchmarks.ct2 import PROMPT
from benchmarks.harness import CPUS, Server, encoded, fastest, race, seconds, serving, trine
from benchmarks.results import Result, report
from trine.catalog import FIRST_PULL, load_model
from trine.runtime.sessions import Runtime
from trine.text.search import Sentence

PEER = "CTranslate2 int8"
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
    with trine(models) as server, tempfile.TemporaryDirectory() as folder:
        ct2.convert(models, folder)
        peers = {x: ct2.Translator(folder, *x) for x in {(CPUS, 1), (1, CPUS), (1, 1)}}
        for beams in (1, 4):
            _bulk(server, peers, sources, references, beams, rounds)
        _singly(server, peers, sources[::16][:60], rounds)
        _crowd(server, folder, sources[::3], rounds)


def _bulk(
    server: Server, peers: dict, texts: list[str], references: list[str], beams: int, rounds: int
) -> None:
    def peer(texts: list[str], shape: tuple[int, int], batch: int) -> Callable[[], list[str]]:
        return partial(peers[shape], texts, batch, beams)

    options = [((CPUS, 1), size // beams) for size in (32, 64, 128, 256)] + [((1, CPUS), 64)]
    best = fastest({each: seconds(peer(texts[:: beams + 1], *each)) for each in options})
    work = f"T5-small, {len(texts):,} sentences, " + (f"{beams} beams" if beams > 1 else "greedy")
    ours, how = partial(over_http, server, texts, beams), {"items": len(texts), "unit": "/s"}
    outputs = race(work, ours, PEER, peer(texts, *best), rounds=rounds, target=2, **how)
    print("  BLEU:", " and ".join(bleu(each, references) for each in outputs), flush=True)


def _singly(server: Server, peers: dict, texts: list[str], rounds: int) -> None:
    def singly(translate: Callable[[list[str]], list[str]]) -> Callable[[], object]:
        return lambda: [translate([text]) for text in texts]

    shape = fastest({each: seconds(singly(peers[each])) for each in {(1, 1), (1, CPUS)}})
    ours, theirs = singly(partial(over_http, server)), singly(peers[shape])
    race("One sentence at a time", ours, PEER, theirs, items=len(texts), rounds=rounds, target=3)


def _crowd(server: Server, folder: str, texts: list[str], rounds: int) -> None:
    bodies = encoded({"text": text, "source": "en", "target": "de"} for text in texts)
    peer, times = partial(serving, "benchmarks.peers", folder, ready="/health"), {}
    for option in ((CPUS, 1, 8), (CPUS, 1, 16), (1, CPUS, 32)):
        with peer(*option) as other:
            times[option] = seconds(partial(other.flood, "/v1/translate", bodies[::2]))
    with peer(*fastest(times)) as other:
        ours, theirs = (partial(each.flood, "/v1/translate", bodies) for each in (server, other))
        work, name = "32 clients, one sentence each", "CTranslate2 behind LitServe"
        waits = race(work, ours, name, theirs, items=len(texts), unit="/s", rounds=rounds, target=2)
    worst = tuple(np.quantile(each, 0.99) for each in waits)
    report(Result(f"{work}: 99th percentile", name, [worst], target=1))


def start(data: Path, models: Path, rounds: int) -> None:
    """From a new process to its first translation; then its peak, after a batch of 32."""
    texts = news(data)[0][::94]
    transformers.T5ForConditionalGeneration.from_pretrained(FIRST_PULL)  # so that it is on disk
    transformers.AutoTokenizer.from_pretrained(FIRST_PULL)
    peer = partial(serving, "benchmarks.transformers_peer", FIRST_PULL, PROMPT, ready="/health")

    def cost(starting: Callable) -> tuple[float, float]:
        began = time.perf_counter()
        with starting() as server:
            over_http(server, texts[:1])
            waited = time.perf_counter() - began
            server.client.get("/v1/models")  # Trine answers it once every model has loaded
            over_http(server, texts)
            return waited, server.memory()[1]

    _, *turns = [
        (cost(partial(trine, models, ready="/health/live")), cost(peer)) for _ in range(1 + rounds)
    ]
    times, peaks = ([(a[at], b[at]) for a, b in turns] for at in (0, 1))
    name = "`transformers` behind FastAPI"
    report(Result("Start to first translation", name, times, "s", target=3))
    report(Result("Peak memory, translating", name, peaks, "MB", target=2))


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
