"""What the guarantees cost, and how a long document behaves."""

import statistics
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from benchmarks.harness import race, seconds, trine
from benchmarks.translation import PROMPT, news, over_http
from trine.catalog import load_model
from trine.runtime.sessions import Runtime
from trine.text.search import Sentence


def guarantees(data: Path, models: Path, rounds: int) -> None:
    """The whole server, against its engine given bare tokens."""
    texts = news(data)[0][1::6][:500]
    with trine(models) as server:
        model = load_model(models / "t5-small", Runtime.choose("cpu"))
        prompts = [[*model.tokenizer.encode(PROMPT + text), 1] for text in texts]
        bare = [Sentence(tokens, 1, 3 * len(tokens)) for tokens in prompts]

        def engine():
            return model.queue.submit(bare).result()

        served = partial(over_http, server, texts)
        race(
            "With every guarantee",
            served,
            "its engine alone",
            engine,
            items=500,
            unit="/s",
            rounds=rounds,
        )
        model.close()


def long_document(data: Path, models: Path) -> None:
    """With the small model, whose speed leaves the rest of the server's work the most visible."""
    text = " ".join(news(data)[0]) * 3
    with trine(models) as server, ThreadPoolExecutor(1) as pool:

        def translate(text: str) -> float:
            body = {"model": "everyday-en-de", "text": text, "source": "en", "target": "de"}
            return seconds(partial(server.post, "/v1/translate", body))

        short = partial(translate, "The house is small.")
        alone = statistics.median(short() for _ in range(20))
        print(f"A short request alone: {1000 * alone:.0f} ms")
        for size in (250_000, 1_000_000):
            print(f"{size:,} characters: {translate(text[:size]):.1f} s", flush=True)
        large, waits = pool.submit(translate, text[:1_000_000]), []
        while not large.done():
            waits.append(1000 * short())
        print(f"  beside it: median {statistics.median(waits):.0f} ms, worst {max(waits):.0f} ms")
