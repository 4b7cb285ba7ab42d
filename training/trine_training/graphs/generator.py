"""`trine train graph-generator`: an LSTM learns to spell adjacency matrices."""

import asyncio
import logging
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import torch

from trine.errors import InvalidInput, TooLarge
from trine.graphs.files.dataset import Dataset
from trine.graphs.files.readers import read_graphs
from trine.graphs.generation.model import GraphGenerator
from trine.graphs.generation.schemas import GenerateGraphsRequest
from trine.graphs.generation.spelling import Alphabet, Drawn, GeneratorSpec
from trine.graphs.structure import Graph, apart
from trine.runtime.arrays import Array
from trine.runtime.bundle import Bundle
from trine.runtime.sessions import Runtime
from trine_training.export import export
from trine_training.graphs.likeness import erdos_renyi, likeness, undirected
from trine_training.graphs.problem import as_written
from trine_training.graphs.runs import with_default_minutes
from trine_training.loop import fit
from trine_training.options import Run
from trine_training.text.bundling import compare, write_bundle
from trine_training.text.recipe import FROM_SCRATCH, Lessons, TextRecipe
from trine_training.text.recurrent import Recurrent, as_recurrent
from trine_training.text.sizes import Sizes, plan

log = logging.getLogger(__name__)

FEWEST_GRAPHS = 20
MOST_NODES = 1000
MOST_KINDS = 100
KIND_NAMES = ("label", "type", "kind", "element")
WANTED_TOKENS = 1_000_000  # each graph is spelt in several orders, to give about so many
MOST_ORDERS = 16
MOST_SCORED = 500  # graphs


def train_generator(path: Path, sizes: Sizes, run: Run, *, directed: bool) -> Bundle:
    run = with_default_minutes(run)
    data = read_graphs(path)
    attribute, kinds, codes = _kinds(data)
    graphs = _graphs(data, codes, directed=directed)
    generator = np.random.default_rng(run.seed)
    graphs = [graphs[at] for at in generator.permutation(len(graphs))]
    held = min(len(graphs) // 5, MOST_SCORED)
    test, validation, train = (
        graphs[:held],
        graphs[held : held + held // 2],
        graphs[held + held // 2 :],
    )
    log.info("%d graphs train, %d validate and %d test.", len(train), len(validation), len(test))
    log.info("Learning the edges%s.", f", and each node's {attribute!r}" if kinds else " alone")

    size = sum(3 * each.nodes + len(each.edges) for each in train)
    orders = int(np.clip(WANTED_TOKENS // size, 1, MOST_ORDERS))
    parts = [
        [x for each in part for x in reordered(each, orders if part is train else 1, generator)]
        for part in (train, validation)
    ]
    alphabet = Alphabet(
        most_nodes=max(each.nodes for each in train + validation),
        widest_gap=max((abs(a - b) for part in parts for x in part for a, b in x.edges), default=1),
        directed=directed,
        attribute=attribute,
        kinds=kinds,
    )
    lessons, checks = ([(list[int](), alphabet.spelt(each)) for each in part] for part in parts)
    tokens = sum(len(each) for _, each in lessons)
    chosen = plan(sizes.defaulting(dropout=0.1), alphabet.size, tokens, run, most_epochs=30)
    spec = GeneratorSpec(
        architecture=as_recurrent(chosen.shape),
        alphabet=alphabet,
        fewest_nodes=min(each.nodes for each in train),
        usual_tokens=tokens // len(lessons),
    )
    torch.manual_seed(run.seed)
    recipe = TextRecipe(
        Recurrent(spec.architecture, chosen.dropout),
        Lessons(train=lessons, validation=checks, batch_tokens=chosen.batch_tokens, most_epochs=30),
        replace(FROM_SCRATCH, most_steps=500, learning_rate=1e-2, export_seconds=10),
        run,
    )
    trained = fit(recipe, run)

    def score(bundle: Bundle, runtime: Runtime) -> dict[str, float]:
        count = int(np.clip(60_000 // spec.usual_tokens, 20, MOST_SCORED))
        with closing(GraphGenerator(bundle, runtime)) as model:
            drawn = asyncio.run(model.drawn(GenerateGraphsRequest(count=count), seed=0))
        sets = {
            "": drawn,
            "_of_erdos_renyi": erdos_renyi(train, count, 0),
            "_of_training_graphs": train[:count],
        }
        return {
            f"test_{name}{whose}": value
            for whose, each in sets.items()
            for name, value in likeness(each, test).items()
        } | {"test_graphs": len(test)}

    return export(
        run,
        task="graph-generation",
        spec=spec,
        steps=trained.steps,
        write=lambda folder: write_bundle(folder, trained.network, {}, halved=True),
        compare=lambda folder, runtime: compare(folder, runtime, trained.network),
        score=score,
    )


def reordered(graph: Drawn, count: int, generator: np.random.Generator) -> list[Drawn]:
    """Breadth first from random nodes, low degrees first (Cuthill-McKee), for small gaps."""
    own, versions = undirected(graph), []
    for _ in range(count):
        ties = generator.random(graph.nodes).tolist()
        ranks = [degree + tie for (_, degree), tie in zip(own.degree, ties, strict=True)]
        places: dict[int, int] = {}
        for start in sorted(own, key=ties.__getitem__):
            queue = [] if start in places else [start]
            places.setdefault(start, len(places))
            for node in queue:
                new = sorted((x for x in own[node] if x not in places), key=ranks.__getitem__)
                places |= {x: at for at, x in enumerate(new, start=len(places))}
                queue += new
        edges = [(places[source], places[target]) for source, target in graph.edges]
        versions.append(Drawn(graph.nodes, edges, [graph.kinds[x] for x in places if graph.kinds]))
    return versions


def _kinds(data: Dataset) -> tuple[str, list[int | str], Array | None]:
    """The nodes' category, if they have one: its name, its values, and each node's."""
    table = data.nodes
    spread = [name for name in table.cells.columns if name.startswith("label=")]
    if 0 < len(spread) <= MOST_KINDS:
        values: list[int | str] = [int(name.removeprefix("label=")) for name in spread]
        return "label", values, table.numbers(spread)[0].argmax(axis=1)
    column = table.find(*KIND_NAMES)
    if column and not (cells := table.text(column)).has_nulls() and cells.n_unique() <= MOST_KINDS:
        levels, codes = np.unique(cells.to_numpy(), return_inverse=True)
        return column, as_written(pl.Series(levels.tolist())), codes
    return "label", [], None


def _graphs(data: Dataset, codes: Array | None, *, directed: bool) -> list[Drawn]:
    assert data.sizes is not None
    if data.molecules:
        raise InvalidInput(
            "a generator knows no chemistry; give JSON Lines or a TU set, not SMILES"
        )
    if len(data.sizes) < FEWEST_GRAPHS:
        raise InvalidInput(f"{len(data.sizes)} graphs are too few; give {FEWEST_GRAPHS} or more")
    if (largest := data.sizes.max()) > MOST_NODES:
        raise TooLarge(f"a graph of {largest:,} nodes is over the limit of {MOST_NODES:,}")
    x = np.empty((len(data.nodes), 0)) if codes is None else codes[:, None]
    edges = data.edges if directed else np.sort(data.edges, axis=0)
    edges = np.unique(edges[:, edges[0] != edges[1]], axis=1)
    return [
        Drawn(len(each.x), list(zip(*each.edges.tolist(), strict=True)), each.x.ravel().tolist())
        for each in apart(Graph(x, edges), data.sizes)
    ]
