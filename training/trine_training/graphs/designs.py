"""Each named layer's defaults, and what `--layer auto` tries. Validation data chose them."""

from dataclasses import replace
from typing import Any

from trine_training.graphs.networks import FINGERPRINT, Design
from trine_training.graphs.problem import Problem
from trine_training.graphs.recipes import convolves_whole, is_large

FEATURES_ONLY = "deepsets"
MANY_COLUMNS = 100

_CITATION = Design(
    layer="gcn",
    plain=True,
    dropout=0.7,
    input_dropout=0.8,
    learning_rate=0.02,
    weight_decay=0,
    penalty=5e-4,
)
_ATTENTION: dict[str, Any] = {"heads": 8, "dropout": 0.6, "attention_dropout": 0.6}
PLAIN: dict[str, dict[str, Any]] = {
    "gcn": {},
    "chebnet": {"hops": 3},
    "sgc": {"depth": 1, "hops": 2, "learning_rate": 0.2, "penalty": 1e-5},
    "appnp": {"hops": 10, "dropout": 0.5},
    "sage": {},
    "monet": {"width": 32},
    "gat": _ATTENTION,
    "gatv2": _ATTENTION,
    "transformer": _ATTENTION,
    "deepsets": {"dropout": 0.5, "input_dropout": 0.5},
}
_POOLED = Design(
    layer="gin", depth=4, aggregation="sum", pooling=("sum", "mean", "max"), dropout=0.2, epochs=50
)
_FINGERPRINT = replace(
    _POOLED,
    layer=FINGERPRINT,
    width=16,
    depth=3,
    dropout=0.3,
    input_dropout=0.2,
    learning_rate=0.003,
    epochs=20,
)


def plain(layer: str, problem: Problem) -> Design:
    design = replace(_CITATION, layer=layer, **PLAIN[layer])
    if problem.spec.features.width < MANY_COLUMNS:  # dropping one of a few columns harms
        return replace(design, dropout=0.4, input_dropout=0, attention_dropout=0)
    return design


def residual(layer: str, problem: Problem) -> Design:
    hops = {"chebnet": 2, "sgc": 2, "appnp": 3}.get(layer, 1)
    if problem.pooled:
        return replace(_POOLED, layer=layer, hops=hops, depth=2 if layer == FEATURES_ONLY else 4)
    return Design(
        layer=layer,
        hops=hops,
        depth=1 if hops > 1 else 2,
        aggregation="sum" if layer == "gin" else "mean",
        dropout=0.1 if is_large(problem) else 0.4,
        input_dropout=0.5 if problem.sparse else 0,
        learning_rate=0.01,
        epochs=10 if is_large(problem) else 300,
    )


def named(layer: str, problem: Problem) -> Design:
    """Bags of words get the citation papers' networks, and other data residual ones."""
    suits = problem.sparse and not is_large(problem) and not problem.numeric
    return (plain if suits and layer in PLAIN else residual)(layer, problem)


def candidates(problem: Problem) -> list[Design]:
    """The likeliest first, since time may run out."""
    with_edges = problem.spec.edge_width > 0
    if problem.pooled:
        return [_FINGERPRINT, *(residual(layer, problem) for layer in ("gin", "mpnn", "gatv2"))]
    order = ["mpnn", "sage"] if with_edges else ["sage", "mpnn"]
    general = [residual(layer, problem) for layer in (*order, "gcn", "gatv2")]
    if problem.numeric or not convolves_whole(problem):
        return general
    appnp, gcn, gat = (plain(layer, problem) for layer in ("appnp", "gcn", "gat"))
    smooth = [appnp, gcn]
    if not problem.spec.known_targets:
        steady = replace(appnp, consistency=1.0, epochs=400)
        smooth = [replace(steady, consistency=2.0, hops=5), steady, gcn]
    few_labels = len(problem.split.train) < len(problem.targets) / 4
    if problem.spec.features.width >= MANY_COLUMNS and few_labels:
        return [*smooth[:2], general[0], *smooth[2:], *[gat] * (not is_large(problem)), general[2]]
    return [general[0], smooth[0], *general[1:], *smooth[1:]]
