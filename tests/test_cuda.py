"""CUDA's graphs and shapes: on the CPU everywhere, and on a GPU where there is one."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import onnxruntime as ort
import pytest

from tests.commands import trine
from trine.catalog import load_model
from trine.doctor.checks import check, fallen_back
from trine.doctor.probes import probe
from trine.images.networks import Draw, PixelNetwork
from trine.images.spec import ROW, ImageSpec
from trine.runtime.bundle import BUNDLED, Bundle, bundle_folders
from trine.runtime.onnx_graph import MemoryModel
from trine.runtime.sessions import CUDA, Runtime, Session
from trine.text.search import Sentence

FOLDERS = {folder.name: folder for folder in bundle_folders(BUNDLED)}
AS_ON_CUDA = Runtime("cpu", 2, "fp16", as_on_cuda=True)
# ONNX Runtime 1.32 has no CUDA kernel for these.
CPU_ONLY = set(
    "DynamicQuantizeLinear DynamicQuantizeMatMul MatMulIntegerToFloat SparseToDenseMatMul".split()
)
CONTROL_FLOW = {"If", "Loop", "Scan", "SequenceMap"}


def operators(graph):
    inner = (operators(each.g) for node in graph.node for each in node.attribute)
    return {node.op_type for node in graph.node}.union(*inner)


@pytest.fixture
def opened(monkeypatch):
    """The operators of each session that is opened, and whether it is to be captured."""
    seen, original = [], Runtime.open

    def spy(self, model, **options):
        proto = (MemoryModel.read(model) if isinstance(model, Path) else model).proto
        seen.append((operators(proto.graph), options.get("steps")))
        return original(self, model, **options)

    monkeypatch.setattr(Runtime, "open", spy)
    return seen


@pytest.fixture
def repeated_runs(monkeypatch):
    """As capturing a CUDA graph does."""

    def twice(self, binding, options=None):
        for _ in range(2 if options else 1):
            ort.InferenceSession.run_with_iobinding(self, binding, options)

    monkeypatch.setattr(Session, "run_with_iobinding", twice)


@pytest.mark.parametrize("name", [*FOLDERS, "tiny_t5", "tiny_marian"])
def test_cuda_variants_match_the_cpu_and_hold_no_cpu_only_operator(name, request):
    folder = FOLDERS.get(name) or request.getfixturevalue(name)[2].folder
    with closing(load_model(folder, Runtime("cpu", 2, "fp32"))) as model:
        expected = probe(model)
    opened, _ = map(request.getfixturevalue, ("opened", "repeated_runs"))
    with closing(load_model(folder, AS_ON_CUDA)) as model:
        np.testing.assert_allclose(probe(model), expected, rtol=0.01, atol=0.01)
    assert opened
    for used, captured in opened:
        assert not used & CPU_ONLY
        assert not (captured and used & CONTROL_FLOW)


def test_the_cpu_variant_would_be_refused(opened):
    load_model(FOLDERS["everyday-en"], Runtime()).close()
    assert any(used & CPU_ONLY for used, _ in opened)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_padded_steps_give_the_plain_tokens(device):
    generator = np.random.default_rng(0)
    sentences = [
        Sentence([4, *generator.integers(10, 400, length).tolist(), 3], beams, 2 * length)
        for length, beams in zip(generator.integers(2, 40, 50).tolist(), [1, 3] * 25, strict=True)
    ]
    results = []
    for runtime in (Runtime("cpu", 1, "fp32"), Runtime(device, 1, "fp32", as_on_cuda=True)):
        with closing(load_model(FOLDERS["everyday-en-de"], runtime)) as model:
            parts = sentences, sentences[:3], sentences[:1], sentences
            results.append([x.tokens for part in parts for x in model.queue.submit(part).result()])
    assert results[0] == results[1]


def test_two_batches_take_turns_in_the_fixed_buffers():
    folder, batches = FOLDERS["fashion-pixelrnn"], [[Draw(1, 0, 0)], [Draw(2, 0, 7)]]
    spec = Bundle.read(folder).spec(ImageSpec).model_copy(update={"height": 4})
    network = PixelNetwork(folder / ROW, spec, AS_ON_CUDA)
    with ThreadPoolExecutor(2) as pool:
        together = list(pool.map(network, batches))
    for batch, (drawn,) in zip(batches, together, strict=True):
        np.testing.assert_array_equal(drawn.pixels, network(batch)[0].pixels)


@pytest.mark.gpu
@pytest.mark.parametrize("name", FOLDERS)
def test_each_model_runs_wholly_on_the_gpu_and_is_right(name):
    found = check(FOLDERS[name], Runtime("cuda"))
    assert found.right and not found.fallen_back


@pytest.mark.gpu
def test_models_capture_their_graphs_while_others_run_and_load():
    runtime, draws = Runtime("cuda"), [Draw(1, place, 0) for place in range(200)]
    names = "fashion-pixelcnn", "fashion-gan", "everyday-en-de"
    pixels, gan, text = models = [load_model(FOLDERS[name], runtime) for name in names]
    sentences = [Sentence([4, *range(10, 10 + n), 3], 1, 2 * n) for n in range(1, 40)]
    work = [(pixels, draws), (gan, draws), (text, sentences)]
    together = [model.queue.submit(items) for model, items in work]
    load_model(FOLDERS["cora"], runtime).close()
    drawn, _, translated = (each.result() for each in together)
    assert np.array_equal(pixels.queue.submit(draws[-1:]).result()[0].pixels, drawn[-1].pixels)
    assert len(translated) == len(sentences)
    for model in models:
        model.close()


def test_only_real_work_on_the_cpu_counts_as_falling_back():
    def ran(operator, provider, kind, dims):
        outputs = [{kind: dims}]
        return {"args": {"op_name": operator, "provider": provider, "output_type_shape": outputs}}

    events = [
        {"name": "session_initialization", "args": {}},
        ran("MatMul", CUDA, "float", [8, 8]),
        ran("Concat", "CPUExecutionProvider", "int64", [3]),
        ran("Mod", "CPUExecutionProvider", "int64", [4, 12]),
        ran("Round", "CPUExecutionProvider", "float", [1]),
    ]
    assert fallen_back(events) == ["Mod", "Round"]


def test_the_doctor_reports_libraries_and_every_model(tmp_path):
    report = trine("doctor --device cpu --models", tmp_path)
    assert "cuDNN: " in report and "Device: cpu" in report
    assert all(f"\n{name}: ok" in report for name in FOLDERS)
