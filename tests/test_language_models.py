"""Language models: the engine against PyTorch, sampling, the routes, and the trigram baseline."""

import asyncio
import json
import math
from collections import Counter, defaultdict
from contextlib import closing

import numpy as np
import polars as pl
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests import tiny
from tests.commands import trine
from trine.runtime.bundle import Bundle
from trine.runtime.sessions import Runtime
from trine.text.generation.model import LanguageModel, windows
from trine.text.generation.schemas import GenerateRequest
from trine.text.generation.writing import draw
from trine_training.text.recurrent import Recurrent
from trine_training.text.transformer import Transformer
from trine_training.text.trigram import _discounts, trigram_log_probabilities


def echoes(count, seed=0):
    """Each line ends as it began, too far back for a trigram."""
    return [f"{first} {first.split()[0]}." for first, _ in tiny.word_pairs(count, seed)]


@pytest.fixture(scope="module", params=["transformer", "rnn"])
def bundle(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    (folder / "text.txt").write_text("\n".join(echoes(3000)))
    options = (
        "--width 128 --layers 2 --steps 200 --batch-tokens 512 --dropout 0 --learning-rate 0.01"
    )
    trine(
        "train language-model",
        folder / "text.txt",
        options,
        "--network",
        request.param,
        "--out",
        folder / "echo",
    )
    return Bundle.read(folder / "echo")


def opened(bundle, precision="auto"):
    return closing(LanguageModel(bundle, Runtime("cpu", 2, precision)))


async def written(model, **options):
    writing = await model.writing(GenerateRequest(**options))
    await writing.complete()
    return writing.reply()


def test_it_learns_what_a_trigram_cannot(bundle):
    scores = bundle.manifest.scores
    assert scores["test_perplexity"] < 0.9 * scores["trigram_perplexity"]
    with opened(bundle) as model:
        right, wrong = asyncio.run(model.score(["cat red dog runs cat.", "cat red dog runs bird."]))
    assert right.log_probability > wrong.log_probability + 2


@pytest.mark.parametrize(
    ("precision", "tolerance"), [("fp32", 0.02), ("fp16", 0.05), ("int8", 0.6)]
)
def test_batched_steps_give_the_scores_of_a_full_pass(bundle, precision, tolerance):
    texts = echoes(150, seed=1)
    with opened(bundle, precision) as model:
        scores = asyncio.run(model.score(texts))
    shape = model.spec.architecture
    network = (Recurrent if shape.recurrent else Transformer)(shape)
    network.load_state_dict(torch.load(f"{bundle.folder}.checkpoint", weights_only=True)["best"])
    for tokens, score in zip(model.vocabulary.framed(texts), scores, strict=True):
        row = torch.tensor([tokens])
        expected = network(row[:, :0], row[:, :-1]).log_softmax(2).gather(2, row[:, 1:, None])
        assert score.tokens == len(tokens) - 1
        assert score.log_probability == pytest.approx(expected.sum().item(), abs=tolerance)


def test_a_seed_gives_the_same_text_alone_and_in_a_crowd(bundle):
    async def both(model):
        requests = [{"seed": n, "prompt": "cat " * (n % 23), "temperature": 2} for n in range(60)]
        alone = [await written(model, **each) for each in requests]
        return alone, await asyncio.gather(*(written(model, **each) for each in requests))

    with opened(bundle) as model:
        alone, together = asyncio.run(both(model))
    assert alone == together
    assert len({each.text for each in alone}) > 40


@given(length=st.integers(2, 200), context=st.integers(2, 50))
def test_windows_score_each_token_once(length, context):
    scored = []
    for part in windows(list(range(length)), context):
        own = [part.script.choose([]) for _ in range(part.longest_output)]
        assert len(part.script.prompt) + len(own) - 1 <= context
        assert part.script.prompt == list(range(max(0, own[0] - context // 2), own[0]))
        scored += own
    assert scored == list(range(1, length))


@pytest.mark.parametrize(
    ("temperature", "top_p", "expected"),
    [
        (1, 1, [0.1, 0.6, 0.3, 0]),
        (0.5, 1, [1 / 46, 36 / 46, 9 / 46, 0]),
        (1, 0.7, [0, 2 / 3, 1 / 3, 0]),
        (0, 1, [0, 1, 0, 0]),
    ],
)
def test_tokens_are_drawn_in_proportion(temperature, top_p, expected):
    log_probs = np.append(np.log([0.1, 0.6, 0.3]), -np.inf)
    drawn = [draw(log_probs, temperature, top_p, at / 1000) for at in range(1000)]
    assert np.bincount(drawn, minlength=4) / 1000 == pytest.approx(expected, abs=0.002)


def test_the_trigram_model_is_kneser_neys():
    generator, size = np.random.default_rng(0), 30
    lines = [[0, *np.minimum(generator.zipf(1.5, 6), 28).tolist(), 29] for _ in range(300)]
    train, test = lines[:250], lines[250:]

    def trigrams(some):
        return [tuple([0, *x][at : at + 3]) for x in some for at in range(len(x) - 1)]

    counts = {3: Counter(trigrams(train))}
    for order in (2, 1):
        counts[order] = Counter(gram[1:] for gram in counts[order + 1])

    def plain(gram):
        if not gram:
            return 1 / size
        own = counts[len(gram)]
        discounts = [0, *_discounts(np.array(list(own.values())))]
        after = defaultdict(int, {x[-1]: n for x, n in own.items() if x[:-1] == gram[:-1]})
        if not (total := sum(after.values())):
            return plain(gram[1:])
        freed, count = sum(discounts[min(n, 3)] for n in after.values()), after[gram[-1]]
        return (count - discounts[min(count, 3)] + freed * plain(gram[1:])) / total

    assert sum(plain((1, 2, token)) for token in range(size)) == pytest.approx(1)
    expected = [math.log(plain(gram)) for gram in trigrams(test)]
    assert trigram_log_probabilities(train, test, size) == pytest.approx(expected)


def test_the_commands_score_a_files_lines(bundle, tmp_path):
    (text := tmp_path / "text.txt").write_text("cat red dog runs cat.\n\nŻółw 🐢\n", "utf-8")
    trine("predict", bundle.folder, text, "--out", tmp_path / "out.csv")
    table = pl.read_csv(tmp_path / "out.csv")
    assert table["perplexity"][0] < 20 < table["perplexity"][1]
    mean = math.exp(-table["log_probability"].sum() / table["tokens"].sum())
    assert float(trine("evaluate", bundle.folder, text).split()[1]) == pytest.approx(mean, 1e-3)


@pytest.mark.anyio
class TestBundled:
    async def generate(self, client, **body):
        return (await client.post("/v1/text/generate", json=body)).raise_for_status().json()

    async def test_grammar_scores_better(self, client):
        texts = ["She is my friend.", "Friend my is she.", "She is my friend.\r\n\r\n" * 2, ""]
        reply = (await client.post("/v1/text/score", json={"text": texts})).json()
        good, bad, twice, empty = reply["scores"]
        assert good["perplexity"] * 5 < bad["perplexity"]
        assert (twice["perplexity"], twice["tokens"]) == (good["perplexity"], 2 * good["tokens"])
        assert empty["tokens"] == 1

    async def test_a_drawn_seed_repeats_the_text(self, client):
        first = await self.generate(client, prompt="I think")
        assert await self.generate(client, prompt="I think", seed=first["seed"]) == first

    async def test_the_text_reads_on_from_the_prompt(self, client):
        bare, spaced = [
            (await self.generate(client, prompt=prompt, temperature=0))["text"]
            for prompt in ("Go away!\nThank you very", "Thank you very ")
        ]
        assert bare == " " + spaced and spaced.startswith("much")

    async def test_pieces_join_to_the_text_past_the_context(self, client):
        body = {"prompt": "so " * 500, "seed": 1, "temperature": 5, "max_tokens": 150}
        whole = await self.generate(client, **body)
        stream = await client.post("/v1/text/generate", json=body | {"stream": True})
        events = [each.split("\ndata: ") for each in stream.text.strip().split("\n\n")]
        *pieces, done = (json.loads(data) for _, data in events)
        assert done == whole and whole["stopped"] == "max_tokens"
        assert len(pieces) > 100 and "".join(each["text"] for each in pieces) == whole["text"]
