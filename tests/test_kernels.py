"""Compiled kernels, against NumPy and against float32 in ONNX Runtime."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import save_file

from trine.errors import InvalidBundle
from trine.runtime import kernels
from trine.runtime.sessions import Runtime
from trine.text.cache import Move
from trine.text.decoder import Source
from trine.text.loading import open_network
from trine.text.quantizing import CHUNK, padded, quantize, quantize_to_panels
from trine.text.spec import WEIGHTS, Architecture

if not kernels.available():
    pytest.skip("no AVX2", allow_module_level=True)

from trine.runtime.kernels import compiler, language
from trine.runtime.kernels.program import Program, Workspace
from trine.text.compiled import products, sparse
from trine.text.compiled.cache import FIRST_SLOTS, PagedCache
from trine.text.compiled.products import RECORD, TILE, Multiplier


class EmulatedVnni(Multiplier):
    """As Intel's manual defines VPDPBUSD, for the CPUs that lack it."""

    def add(self, sums, weights, levels):
        each = weights.to(language.I32, "zext") * levels.to(language.I32, "sext")
        return sum((each.shuffled(range(at, each.lanes, 4)) for at in range(4)), sums)


MULTIPLIERS = [Multiplier(8, False), EmulatedVnni(16, True), Multiplier.of(compiler.HOST)]


def run(source, *arguments, threads=1, **fixed):
    (program := Program()).call(source, *arguments, **fixed)
    Workspace(program).run({}, threads)


def multiplied(x, matrix, multiplier, threads=1):
    """The kernels' product, and NumPy's in float64 from the same levels."""
    rows, chunks = len(x), padded(x.shape[1]) // CHUNK
    x = np.pad(x, ((0, 0), (0, chunks * CHUNK - x.shape[1])))
    records = np.zeros((-(-rows // TILE), chunks, TILE, RECORD), np.uint8)
    weights, steps = quantize_to_panels(matrix, multiplier.panel)
    y, how = (
        np.empty((rows, len(steps)), np.float32),
        {"multiplier": multiplier, "threads": threads},
    )
    run(products.quantize, rows, x, x.shape[1], chunks, records, activation=None, **how)
    given = weights, steps, np.zeros_like(steps), len(steps)
    run(products.multiply, rows, records, chunks, *given, y, len(steps), **how)
    records = records.swapaxes(1, 2).reshape(-1, chunks, RECORD)[:rows]
    inputs = records[..., :CHUNK].view(np.int8) * records[..., CHUNK:-4].view(np.float32)
    levels = weights.swapaxes(1, 2).reshape(len(steps), -1) - 128.0
    return y, inputs.reshape(rows, -1) @ levels.T * steps


PATTERNS = {
    "normal": lambda g, dims: g.standard_normal(dims),
    "outliers": lambda g, dims: g.standard_cauchy(dims),
    "alike": lambda g, dims: np.ones(dims) * g.choice([-1, 1], (dims[0], 1)),  # the largest sums
    "pairs": lambda g, dims: np.ones(dims) * (np.arange(dims[1]) % CHUNK < 2),  # would saturate
    "zeros": lambda g, dims: np.zeros(dims),
}


@given(st.sampled_from(list(PATTERNS)), st.integers(1, 14), st.integers(1, 200), st.integers(1, 70))
def test_sums_in_sixteen_bits_are_exact_on_every_cpu(pattern, rows, inputs, outputs):
    generator = np.random.default_rng(rows)
    x, matrix = (PATTERNS[pattern](generator, (n, inputs)).astype("f4") for n in (rows, outputs))
    y, expected = multiplied(x, matrix, MULTIPLIERS[0])
    bound = np.linalg.norm(x, axis=1)[:, None] * np.linalg.norm(matrix, axis=1)
    assert (np.abs(y - expected)[:, :outputs] <= 1e-6 * bound).all()
    assert (np.abs(y[:, :outputs] - x @ matrix.T) <= 0.04 * bound).all()
    assert not y[:, outputs:].any()
    for multiplier in MULTIPLIERS:
        assert np.array_equal(multiplied(x, matrix, multiplier, threads=3)[0], y)
    assert np.array_equal(multiplied(x[-1:], matrix, MULTIPLIERS[0])[0], y[-1:])


@pytest.mark.parametrize(
    ("name", "more", "register"),
    [("znver4", "avx512f avx512bw avx512vl avx512vnni", "zmm"), ("alderlake", "avxvnni", "ymm")],
)
def test_products_compile_to_vnni_where_there_is_one(name, more, register):
    basics = "64bit avx avx2 f16c fma sse sse2 sse3 sse4.1 sse4.2 ssse3"
    processor = compiler.Processor(name, frozenset(f"{basics} {more}".split()))
    module, machine = compiler.optimized(
        products.multiply, processor, multiplier=Multiplier.of(processor)
    )
    used = [line for line in machine.emit_assembly(module).splitlines() if "vpdpbusd" in line]
    assert len(used) >= 2 * sum(range(TILE + 1))
    assert all(register in line for line in used)


@pytest.mark.parametrize(("inputs", "outputs"), [(200, 64), (64, 24)])
def test_the_sparse_product_is_the_dense_one(inputs, outputs):
    generator = np.random.default_rng(0)
    x = np.zeros((5, padded(inputs)), np.float32)
    x[:, :inputs] = generator.standard_normal((5, inputs)) + np.c_[[-9, -2, -1, 0, 9]]
    levels, steps = quantize(generator.standard_normal((outputs, inputs)))
    bias, y = generator.standard_normal(outputs, np.float32), np.empty((5, outputs), np.float32)
    sizes = {"inputs": inputs, "outputs": outputs}
    given = x, x.shape[1], levels, steps, bias
    run(sparse.multiply_positive, 5, *given, y, outputs, threads=2, **sizes)
    np.testing.assert_allclose(y, x[:, :inputs].clip(min=0) @ levels * steps + bias, atol=1e-3)


def exponentials(share: compiler.Share, x: language.Floats, count: language.Int):
    for at in share.of(count // 8):
        x[at * 8] = language.exp(x.vector(at * 8))


def test_exp_is_close_and_stays_finite():
    x = np.linspace(-200, 200, 4000, dtype=np.float32)
    run(exponentials, y := x.copy(), len(x))
    np.testing.assert_allclose(y, np.exp(x.clip(-80, 80)), rtol=2e-6)


def test_an_array_of_another_type_or_order_is_refused():
    for wrong in (np.zeros(16), np.zeros(32, np.float32)[::2]):
        with pytest.raises(TypeError, match="Floats"):
            run(exponentials, wrong, 16)


def test_slots_are_reused_only_once_no_row_lists_them():
    cache, generator, pasts = (
        PagedCache(1, 8, 600),
        np.random.default_rng(0),
        [[] for _ in range(12)],
    )
    cache.rearrange(len(pasts), 1, [])
    for value in range(2000):
        row, other = generator.choice(len(pasts), 2, replace=False)
        if value % 97 == 0:
            pasts[row], cache.lengths[row] = [], 0
        elif value % 50 == 0:
            pasts[row] = pasts[other].copy()
            cache.move([Move(other, row, len(pasts[other]))])
        (slot,) = cache.take(1)
        cache.pools[0].view(int)[slot], cache.slots[row, len(pasts[row])] = value, slot
        pasts[row].append(value)
        cache.lengths[row] += 1
    for row, past in enumerate(pasts):
        assert cache.pools[0].view(int)[cache.slots[row, : len(past)], 0].tolist() == past
    assert FIRST_SLOTS < cache.slots.max() < 1500


T5 = {"norm": "rms", "positions": "relative", "relative_distance": 20, "output_scale": 0.5}
MARIAN = {"norm": "layer", "positions": "sinusoidal", "norm_first": False, "activation": "swish"}
OURS = {"norm": "layer", "positions": "sinusoidal", "embedding_scale": 2}


def random_translator(folder, **design):
    """No size is a multiple of 64, and the heads take two vectors."""
    sizes = {"vocabulary": 72, "width": 72, "heads": 10, "head_width": 8, "feed_width": 100}
    layers = {"encoder_layers": 2, "decoder_layers": 2, "start_token": 0, "end_token": 1}
    shape = Architecture(**sizes, **layers, **design, norm_epsilon=1e-5, attention_scale=0.5)
    matrices, norms = {"embedding": (72, 72), "memory": (320, 72)}, ["encoder_norm", "decoder_norm"]
    for layer in ("encoder.0", "encoder.1", "decoder.0", "decoder.1"):
        dims = {"attention.qkv": (240, 72), "cross.query": (80, 72), "up": (100, 72)}
        dims |= {"attention.out": (72, 80), "cross.out": (72, 80), "down": (72, 100)}
        matrices |= {f"{layer}.{name}": each for name, each in dims.items()}
        norms += [f"{layer}.{name}_norm" for name in ("attention", "cross", "feed")]
    normal = np.random.default_rng(0).standard_normal
    tensors = {f"{name}.weight": normal(dims) / 8 for name, dims in matrices.items()}
    tensors |= {f"{name}.weight": 1 + normal(72) / 4 for name in norms}
    if shape.norm == "layer":
        tensors |= {name[:-6] + "bias": normal(len(x)) / 4 for name, x in tensors.items()}
    tensors |= {f"{stack}_positions.weight": normal((32, 10)) for stack in ("encoder", "decoder")}
    save_file({name: x.astype(np.float32) for name, x in tensors.items()}, folder / WEIGHTS)
    return shape


@pytest.mark.parametrize("design", [T5, MARIAN, OURS])
def test_every_step_is_close_to_float32(tmp_path, design):
    shape, generator = random_translator(tmp_path, **design), np.random.default_rng(0)
    lengths = np.array([1, 7, 130, 40, 512])
    sources = [
        Source(generator.integers(72, size=n).tolist(), [at]) for at, n in enumerate(lengths)
    ]
    previous = generator.integers(72, size=(30, len(sources)))

    def steps(precision):
        decoder = open_network(tmp_path, shape, Runtime(precision=precision)).new_decoder(64)
        decoder.own.rearrange(len(sources), len(previous), [])
        decoder.cross.rearrange(len(sources), lengths.max(), [])
        decoder.encode(sources, alone=True)
        scored = [
            decoder.step(tokens, np.full_like(tokens, at), lengths - 1, alone=True)
            for at, tokens in enumerate(previous)
        ]
        return map(np.array, zip(*scored, strict=True))

    (choices, log_probs), (expected_choices, expected) = steps("int8"), steps("fp32")
    assert (choices[..., 0] == expected_choices[..., 0]).mean() > 0.9
    assert 0 < np.abs(log_probs - expected).mean() < 0.03
    assert np.abs(log_probs - expected).max() < 0.2


@pytest.mark.parametrize("size", ["vocabulary", "width", "heads", "feed_width", "decoder_layers"])
def test_a_manifest_that_contradicts_its_weights_is_refused(tmp_path, size):
    shape = random_translator(tmp_path, **T5)
    wrong = shape.model_copy(update={size: getattr(shape, size) + 8})
    with pytest.raises(InvalidBundle, match="its manifest needs"):
        open_network(tmp_path, wrong, Runtime())


@pytest.mark.parametrize("tokens", [[72], [-1], [1] * 513])
def test_a_token_or_position_out_of_bounds_is_refused(tmp_path, tokens):
    decoder = open_network(tmp_path, random_translator(tmp_path, **T5), Runtime()).new_decoder(64)
    for cache in (decoder.own, decoder.cross):
        cache.rearrange(1, len(tokens), [])
    with pytest.raises(IndexError, match="out of bounds"):
        decoder.encode([Source(tokens, [0])], alone=True)
