"""The decoding engine, against `transformers` and against itself."""

import threading

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from safetensors.numpy import save_file

from tests import tiny
from trine.runtime import kernels
from trine.runtime.sessions import Runtime
from trine.text import derived
from trine.text.decoder import Budget
from trine.text.engine import Batch, Engine
from trine.text.loading import open_network
from trine.text.quantizing import quantize
from trine.text.search import Sentence
from trine.text.sessions import BoundDecoder
from trine.text.spec import TranslatorSpec
from trine.text.weights import Weights


@pytest.fixture(params=["kernels", "onnx"])
def decoder(request, monkeypatch):
    """The class that runs int8. Without AVX2, ONNX Runtime does."""
    if request.param == "onnx":
        monkeypatch.setattr(kernels, "available", lambda: False)
        return BoundDecoder
    if not kernels.available():
        pytest.skip("no AVX2")
    from trine.text.compiled import decoder

    monkeypatch.setattr(decoder, "LEAST_WIDTH", 0)  # so that a lone worker has a helper
    return decoder.CompiledDecoder


def open_engine(bundle, precision, budget=None, workers=2, device="cpu"):
    shape = bundle.spec(TranslatorSpec).architecture
    network = open_network(bundle.folder, shape, Runtime(device, 2, precision))
    return Engine(network, workers, "tiny", budget)


def decode(bundle, precision, sentences, **options):
    engine = open_engine(bundle, precision, **options)
    try:
        return engine.submit(sentences).result()
    finally:
        engine.close()


def generate(reference, sentence):
    tokens = reference.generate(
        torch.tensor([sentence.tokens]),
        num_beams=sentence.beams,
        max_new_tokens=sentence.longest_output,
    )[0, 1:].tolist()
    return tokens[:-1] if tokens[-1] == reference.config.eos_token_id else tokens


@pytest.mark.parametrize("beams", [1, 4])
def test_unquantised_tokens_are_those_of_transformers(tiny_t5, beams):
    reference, _, bundle = tiny_t5
    sentences = tiny.sentences(24, [beams])
    results = decode(bundle, "fp32", sentences, budget=Budget(rows=12, positions=400))
    assert [result.tokens for result in results] == [generate(reference, s) for s in sentences]
    assert {result.complete for result in results} == {True, False}
    assert len({token for result in results for token in result.tokens}) > 15


@pytest.mark.parametrize("budget", [Budget(5, 40), Budget(16, 300), Budget(96, 4096)])
def test_int8_results_do_not_depend_on_batch_mates(tiny_t5, budget, decoder):
    sentences = tiny.sentences(60, [1, 1, 2, 5], seed=1)
    engine = open_engine(tiny_t5[2], "int8", budget)
    alone = [engine.submit([sentence]).result()[0] for sentence in sentences]
    in_one = engine.submit(sentences).result()
    requests = [engine.submit([sentence]) for sentence in sentences]
    assert in_one == [request.result()[0] for request in requests] == alone
    engine.close()


@pytest.mark.parametrize(("precision", "tolerance"), [("fp16", 0.005), ("int8", 0.05)])
def test_other_precisions_stay_close_to_float32(tiny_t5, precision, tolerance, decoder):
    sentences = [Sentence(each.tokens, 1, 4) for each in tiny.sentences(60, [1])]
    exact, rough = (decode(tiny_t5[2], each, sentences) for each in ("fp32", precision))
    gaps = [
        abs(a.score - b.score) for a, b in zip(exact, rough, strict=True) if a.tokens == b.tokens
    ]
    assert len(gaps) >= 45
    assert 0 < np.median(gaps) < tolerance


def test_a_sentence_joins_at_the_next_step_and_leaves_when_it_ends(tiny_t5, monkeypatch, decoder):
    long = next(
        sentence
        for sentence in tiny.sentences(30, [1])
        if len(decode(tiny_t5[2], "int8", [sentence])[0].tokens) > 12
    )
    rows, joined, step = [], [], decoder.step

    def spy(self, tokens, *rest, alone):
        rows.append(len(tokens))
        if len(rows) == 3:
            joined.append(engine.submit([Sentence(long.tokens, 1, 4)]))
        return step(self, tokens, *rest, alone=alone)

    monkeypatch.setattr(decoder, "step", spy)
    engine = open_engine(tiny_t5[2], "int8", workers=1)
    (whole,) = engine.submit([long]).result()
    assert rows[:9] == [1, 1, 1, 2, 2, 2, 2, 1, 1]
    assert joined[0].result()[0].tokens == whole.tokens[:4]
    engine.close()


def test_a_failed_step_fails_its_requests_and_the_worker_lives(tiny_t5, monkeypatch):
    engine, sentences = open_engine(tiny_t5[2], "int8", workers=1), tiny.sentences(3, [1])
    expected = engine.submit(sentences).result()
    with monkeypatch.context() as patch:
        patch.setattr(Batch, "_decode", lambda *_, alone: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            engine.submit(sentences).result()
    assert engine.submit(sentences).result() == expected
    engine.close()


def test_an_abandoned_request_is_dropped_mid_sentence(tiny_t5, monkeypatch, decoder):
    steps, submitted, step = [], threading.Event(), decoder.step

    def spy(*arguments, alone):
        submitted.wait()
        steps.append(request.cancel())
        return step(*arguments, alone=alone)

    monkeypatch.setattr(decoder, "step", spy)
    engine = open_engine(tiny_t5[2], "int8", workers=1)
    request = engine.submit(tiny.sentences(500, [1]))
    submitted.set()
    while not request.done():
        threading.Event().wait(0.01)
    engine.close()
    assert len(steps) == 1


@given(arrays(np.float32, (5, 16), elements=st.floats(-100, 100, width=32)))
def test_quantised_pairs_cannot_saturate_sixteen_bits(matrix):
    transposed, steps = quantize(matrix)
    levels = transposed.T
    pairs = levels.astype(int).reshape(5, -1, 2)
    worst = 255 * np.maximum(pairs.clip(min=0).sum(2), -pairs.clip(max=0).sum(2))
    assert worst.max() < 2**15
    assert (np.abs(levels * steps[:, None] - matrix) <= 0.501 * steps[:, None]).all()


def test_converted_weights_are_kept_until_their_file_changes(tmp_path, monkeypatch):
    monkeypatch.setattr(derived, "FOLDER", cache := tmp_path / "cache")
    monkeypatch.setattr(derived, "LEAST_BYTES", 0)
    path, generator = tmp_path / "weights", np.random.default_rng(0)

    def read_from_the_cache():
        levels, _ = Weights(path).quantized("w")
        assert np.array_equal(levels, quantize(matrix)[0])
        return isinstance(levels, np.memmap)

    for rows in (4, 6):
        save_file({"w": (matrix := generator.standard_normal((rows, 8), np.float32))}, path)
        assert [read_from_the_cache(), read_from_the_cache()] == [False, True]
    (kept,) = cache.glob("*/w.levels.npy")
    kept.write_bytes(kept.read_bytes()[:-9])
    assert [read_from_the_cache(), read_from_the_cache()] == [False, True]
    monkeypatch.setattr(derived, "FOLDER", path / "cannot be made")
    assert [read_from_the_cache(), read_from_the_cache()] == [False, False]


@pytest.mark.gpu
@pytest.mark.parametrize(("precision", "agreeing"), [("fp32", 60), ("fp16", 50)])
def test_cuda_gives_the_cpu_tokens(tiny_t5, precision, agreeing):
    sentences = tiny.sentences(60, [1, 4])
    on_cuda = decode(tiny_t5[2], precision, sentences, device="cuda", budget=Budget(16, 300))
    on_cpu = decode(tiny_t5[2], "fp32", sentences)
    assert sum(a.tokens == b.tokens for a, b in zip(on_cuda, on_cpu, strict=True)) >= agreeing


def test_an_idle_worker_frees_its_caches_and_goes_on(tiny_t5, monkeypatch, decoder):
    freed = threading.Event()
    monkeypatch.setattr("trine.text.engine.IDLE_SECONDS", 0.01)
    monkeypatch.setattr(decoder, "__del__", lambda _: freed.set(), raising=False)
    engine, sentences = open_engine(tiny_t5[2], "int8", workers=1), tiny.sentences(40, [1])
    first = engine.submit(sentences).result()
    assert freed.wait(30)
    assert engine.submit(sentences).result() == first
    engine.close()


def test_a_request_that_breaks_a_step_does_not_fail_its_batch_mates(tiny_t5, decoder):
    engine, sentences = open_engine(tiny_t5[2], "int8", workers=1), tiny.sentences(40, [1, 3])
    expected = engine.submit(sentences).result()
    sound, broken = engine.submit(sentences), engine.submit([Sentence([10**6], 1, 5)])
    assert sound.result() == expected
    assert "bounds" in str(broken.exception())
    engine.close()
