"""Spelling graphs as tokens, measuring their likeness, and drawing them."""

import asyncio
import json
from contextlib import closing

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import wasserstein_distance

from tests import random_graphs
from tests.commands import trine
from trine.graphs.generation.model import GraphGenerator
from trine.graphs.generation.schemas import GenerateGraphsRequest
from trine.graphs.generation.spelling import Alphabet, Drawn
from trine.runtime.bundle import Bundle
from trine.runtime.sessions import Runtime
from trine_training.graphs.generator import reordered
from trine_training.graphs.likeness import mmd


def read(alphabet, choose):
    reader = alphabet.reading(range(1, alphabet.most_nodes + 1))
    possible = next(reader)
    while True:
        try:
            possible = reader.send(choose(possible))
        except StopIteration as end:
            return end.value


def as_networkx(drawn):
    graph = nx.DiGraph()
    graph.add_nodes_from((at, {"kind": kind}) for at, kind in enumerate(drawn.kinds))
    graph.add_edges_from(drawn.edges)
    return graph


def drawn_from(raw):
    edges = sorted({(a, b) for a, b in raw.edges.T.tolist() if a != b})
    return Drawn(len(raw.x), edges, (raw.x[:, 0] > 0).astype(int).tolist())


@given(random_graphs.graphs, st.booleans())
def test_reading_undoes_spelling(raw, directed):
    alphabet = Alphabet(most_nodes=40, widest_gap=39, directed=directed, kinds=["a", "b"])
    tokens = iter(alphabet.spelt(graph := drawn_from(raw))[1:-1])

    def dictated(possible):
        token = next(tokens)
        assert token in possible and token < alphabet.size
        return token

    again = read(alphabet, dictated)
    expected = graph.edges if directed else {(max(x), min(x)) for x in graph.edges}
    assert (again.nodes, again.kinds, sorted(again.edges)) == (
        graph.nodes,
        graph.kinds,
        sorted(expected),
    )
    assert not list(tokens)
    below = [source > target for source, target in again.edges]
    assert below == sorted(below, reverse=True)  # the lower triangle comes first


@given(st.integers(0, 1000), st.booleans())
def test_any_choices_spell_a_simple_graph(seed, directed):
    alphabet = Alphabet(most_nodes=12, widest_gap=5, directed=directed)
    graph = read(alphabet, np.random.default_rng(seed).choice)
    assert len(set(graph.edges)) == len(graph.edges)
    assert all(a != b and 0 <= min(a, b) <= max(a, b) < graph.nodes for a, b in graph.edges)


@given(random_graphs.graphs)
def test_reordering_keeps_the_graph(raw):
    (other,) = reordered(graph := drawn_from(raw), 1, np.random.default_rng(0))
    assert nx.vf2pp_is_isomorphic(as_networkx(graph), as_networkx(other), node_label="kind")


def test_mmd_is_that_of_the_earth_movers_kernel():
    rows, bins = np.random.default_rng(0).integers(1, 9, (7, 6)), np.arange(6)

    def mean_kernel(first, second):
        apart = [wasserstein_distance(bins, bins, a, b) for a in first for b in second]
        return np.exp(-np.square(apart) / (2 * 0.5**2)).mean()

    a, b = rows[:3], rows[3:]
    assert mmd(rows, 3, 0.5) == pytest.approx(
        mean_kernel(a, a) + mean_kernel(b, b) - 2 * mean_kernel(a, b)
    )


def test_directed_rings_with_a_marked_node_are_learnt(tmp_path):
    lines = []
    for at in range(100):
        ring = nx.cycle_graph(4 + at % 3, nx.DiGraph)
        nx.set_node_attributes(ring, {node: "rest" if node else "first" for node in ring}, "type")
        lines.append(json.dumps(nx.node_link_data(ring)))
    (data := tmp_path / "rings.jsonl").write_text("\n".join(lines))
    trine(
        "train graph-generator",
        data,
        "--directed --width 64 --layers 1 --steps 250 --out",
        tmp_path / "m",
    )
    with closing(GraphGenerator(Bundle.read(tmp_path / "m"), Runtime())) as model:
        reply = asyncio.run(model.generate(GenerateGraphsRequest(count=40, seed=0)))
    graphs = [nx.node_link_graph(each) for each in reply.graphs]
    assert {len(each) for each in graphs} == {4, 5, 6}
    assert sum(nx.is_isomorphic(x, nx.cycle_graph(len(x), nx.DiGraph)) for x in graphs) >= 30
    assert {kind for each in graphs for _, kind in each.nodes("type")} == {"first", "rest"}


@pytest.mark.anyio
class TestBundled:
    async def graphs(self, client, **body):
        reply = await client.post("/v1/graphs/generate", json=body)
        return reply.raise_for_status().json()["graphs"]

    async def test_a_graph_depends_on_its_seed_and_place_alone(self, client):
        few, many, other = await asyncio.gather(
            self.graphs(client, seed=7, count=2),
            self.graphs(client, seed=7, count=120),
            self.graphs(client, seed=8),
        )
        assert few == many[:2] and few[0] not in (few[1], other[0])

    async def test_the_other_routes_take_what_it_draws(self, client):
        graphs = await self.graphs(client, seed=1, count=3, nodes=20)
        assert [len(nx.node_link_graph(each)) for each in graphs] == [20] * 3
        for path in ("classify", "embed"):
            reply = await client.post(f"/v1/graphs/{path}", json={"graphs": graphs})
            assert reply.status_code == 200

    async def test_a_size_that_it_never_saw_is_refused(self, client):
        reply = await client.post("/v1/graphs/generate", json={"nodes": 5000})
        assert reply.status_code == 422 and "has learnt from" in reply.json()["detail"]
