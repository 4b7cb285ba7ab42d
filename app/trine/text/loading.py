"""Opens a text model's network in the fastest way there is, and starts its engine."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from trine.choices import Precision
from trine.errors import InvalidInput
from trine.runtime import kernels
from trine.runtime.sessions import Runtime
from trine.text.decoder import Network
from trine.text.engine import Engine
from trine.text.search import Sentence
from trine.text.sessions import TransformerSessions
from trine.text.spec import WEIGHTS, Architecture
from trine.text.weights import Weights


def precision_for(runtime: Runtime) -> Precision:
    if runtime.precision == "auto":
        return "fp16" if runtime.device == "cuda" else "int8"
    if runtime.precision == "int8" and runtime.device == "cuda":
        raise InvalidInput("int8 runs on the CPU only; use --precision fp16 or --device cpu")
    return runtime.precision


def _suits_kernels(shape: Architecture) -> bool:
    """They work in whole vectors, unroll the heads, and list a row's hidden units on the stack."""
    whole_vectors = shape.width % 8 == shape.head_width % 8 == 0
    bounded = shape.slot_width <= 8192 and shape.feed_width <= 65_536
    return bool(shape.encoder_layers) and not shape.recurrent and whole_vectors and bounded


def open_network(folder: Path, shape: Architecture, runtime: Runtime) -> Network:
    weights, precision = Weights(folder / WEIGHTS), precision_for(runtime)
    if (
        precision == "int8"
        and not runtime.replays
        and _suits_kernels(shape)
        and kernels.available()
    ):
        from trine.text.compiled.decoder import Programs

        return Programs(shape, weights, runtime)
    return TransformerSessions(shape, weights, runtime, precision)


def warm_engine(network: Network, name: str, jobs: Iterable[Sequence[Sentence]]) -> Engine:
    """It has run each of `jobs`. If one fails, nobody else could end its threads."""
    engine = Engine(network, network.runtime.workers, name)
    try:
        for job in jobs:
            engine.submit(job).result()
    except BaseException:
        engine.close()
        raise
    return engine
