"""Link prediction: its filters, overlaps and split, and the route."""

import asyncio
import math
from contextlib import closing

import networkx as nx
import numpy as np
import polars as pl
import pytest
import torch
from hypothesis import given

from tests import random_graphs
from tests.commands import trine
from trine.errors import InvalidInput
from trine.graphs.files.node_tables import read_edge_table
from trine.graphs.links import overlap, scoring
from trine.graphs.links.model import LinkModel
from trine.graphs.links.overlap import Adjacency
from trine.graphs.links.schemas import LinksRequest
from trine.graphs.structure import Groups
from trine.runtime.bundle import Bundle
from trine.runtime.sessions import Runtime
from trine_training.calibration import logistic_fit
from trine_training.graphs.links.networks import high_pass, low_pass
from trine_training.graphs.links.problem import keys_of, pose_links
from trine_training.graphs.problem import Reading
from trine_training.graphs.sparse import SparsePassing

FRIENDS = nx.relabel_nodes(nx.planted_partition_graph(12, 15, 0.5, 0.004, seed=0), "p{}".format)


@pytest.mark.parametrize(("apply", "sign"), [(low_pass, -1), (high_pass, 1)])
def test_each_filter_is_completely_low_or_high_pass(apply, sign):
    """Its response must be positive, and fall or rise with the frequency."""
    graph = nx.complete_bipartite_graph(6, 7)  # which has frequencies near the top
    graph.add_edges_from(nx.path_graph(range(12, 30)).edges)
    groups = Groups.neighbourhoods(30, np.array(graph.edges).T)
    graph.add_edges_from((node, node) for node in range(30))
    frequencies, basis = np.linalg.eigh(nx.normalized_laplacian_matrix(graph, range(30)).toarray())
    passing = SparsePassing(groups, groups.totals, random_graphs.CPU)
    in_basis = basis.T @ apply(passing, torch.tensor(basis).float()).numpy()
    response = in_basis.diagonal()
    assert np.abs(in_basis - np.diag(response)).max() < 1e-5
    assert (
        response.min() > -1e-6 and (sign * np.diff(response)[np.diff(frequencies) > 1e-4] > 0).all()
    )
    assert response == pytest.approx((1 + sign * (frequencies - 1)) / 2, abs=1e-5)
    assert (basis.T @ passing.smooth(torch.tensor(basis).float()).numpy()).diagonal().min() < -0.5


@given(random_graphs.graphs)
def test_overlaps_are_those_of_networkx(raw):
    count = len(raw.x)
    graph = nx.empty_graph(count)
    graph.add_edges_from(edge for edge in raw.edges.T.tolist() if edge[0] != edge[1])
    pairs = np.random.default_rng(0).integers(count, size=(2, 25))
    pairs = pairs[:, pairs[0] != pairs[1]]
    adjacency = Adjacency(Groups.neighbourhoods(count, raw.edges))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(overlap, "CHUNK_ENTRIES", 100)
        values = adjacency.overlaps(pairs)
    assert values == pytest.approx(adjacency.overlaps(pairs[::-1]), abs=1e-5)
    for row, (i, j) in zip(values, pairs.T.tolist(), strict=True):
        indices = nx.adamic_adar_index, nx.resource_allocation_index, nx.jaccard_coefficient
        expected = [next(index(graph, [(i, j)]))[2] for index in indices]
        ways = [(k, m) for k in graph[i] for m in graph[j] if graph.has_edge(k, m)]
        expected.append(sum((graph.degree[k] * graph.degree[m]) ** -0.5 for k, m in ways))
        ours = [math.expm1(row[1]), math.expm1(row[2]) ** 2, row[6] ** 2, math.expm1(row[3]) ** 2]
        assert ours == pytest.approx(expected, abs=1e-4, rel=1e-4)


@pytest.fixture(scope="module")
def edges(tmp_path_factory):
    """Each edge in both directions, as many exports have them."""
    file = tmp_path_factory.mktemp("links") / "knows.csv"
    file.write_text("who,whom\n" + "".join(f"{a},{b}\n{b},{a}\n" for a, b in FRIENDS.edges))
    return file


@pytest.fixture(scope="module")
def model(edges):
    trine("train links --edges", edges, "--steps 60 --out", edges.parent / "knows")
    with closing(LinkModel(Bundle.read(edges.parent / "knows"), Runtime())) as model:
        yield model


def asked(model, **body):
    return asyncio.run(model.links(LinksRequest(**body))).links


def test_held_out_edges_pass_no_messages(edges):
    problem = pose_links(edges, None, Reading(), seed=0)

    def keys(pairs):
        return set(keys_of(pairs, len(problem.ids)).tolist())

    def passing(inputs):
        return keys(np.stack([inputs.neighbours.owners, inputs.neighbours.members]))

    held = keys(problem.validation.linked) | keys(problem.test.linked)
    assert len(held) == pytest.approx(0.15 * len(FRIENDS.edges), abs=2)
    assert passing(problem.inputs) == keys(problem.whole.edges) - held
    for inputs, hidden in problem.folds:
        assert passing(inputs) == passing(problem.inputs) - keys(hidden)
    assert not keys(problem.test.unlinked) & keys(problem.whole.edges)


def test_edges_alone_teach_who_belongs_together(model):
    assert model.manifest.scores["test_auc"] > 0.9
    links = asked(model, node="p0", top=3)
    assert all(int(each["target"][1:]) < 15 for each in links)
    assert not {each["target"] for each in links} & {"p0", *FRIENDS["p0"]}
    again = asked(model, pairs=[[each["target"], "p0"] for each in links] + [["p0", "p100"]])
    chances = [each["probability"] for each in again]
    assert chances[:3] == pytest.approx([each["probability"] for each in links], abs=1e-5)
    assert chances == sorted(chances, reverse=True) and chances[-1] < 0.5 < chances[0]


def test_a_posted_graph_in_any_order_gives_the_stored_ones_answers(model):
    graph = nx.node_link_data(FRIENDS)
    graph["nodes"].reverse()
    pairs = [["p0", f"p{n}"] for n in range(1, 40)]
    stored, posted = (
        [each["probability"] for each in asked(model, pairs=pairs, **more)]
        for more in ({}, {"graph": graph})
    )
    assert posted == pytest.approx(stored, abs=1e-4)


def test_the_shortlist_finds_what_scoring_every_node_does(model, monkeypatch):
    exact = [asked(model, node=f"p{n}", top=3) for n in range(0, 180, 20)]
    monkeypatch.setattr(scoring, "EVERY_CANDIDATE", 0)
    monkeypatch.setattr(scoring, "SHORTLIST", 20)
    quick = [asked(model, node=f"p{n}", top=3) for n in range(0, 180, 20)]
    assert [[x["target"] for x in each] for each in quick] == [
        [x["target"] for x in each] for each in exact
    ]


@pytest.mark.parametrize("header", ["source,target\n", "a,b\n", "0,1\n", ""])
def test_predict_scores_a_table_of_pairs(model, edges, tmp_path, header):
    (pairs := tmp_path / "pairs.csv").write_text(f"{header}p0,p100\np3,p7\n")
    trine("predict", edges.parent / "knows", pairs, "--out", tmp_path / "out.csv")
    expected = asked(model, pairs=[["p0", "p100"], ["p3", "p7"]])
    assert pl.read_csv(tmp_path / "out.csv").to_dicts() == [pytest.approx(x) for x in expected]


@pytest.mark.parametrize(
    "text",
    [
        "1 2\n2 3\n",
        "1 2 2\n2 3 1\n",
        "index,a,b\n0,1,2.0\n1,2,3.0\n",
        "# a comment\n1\t2\n2\t3\n",
        "a;b\n1;2\n2;3\n",
        "w,To,From\n9,2,1\n9,3,2\n",
    ],
)
def test_an_edge_list_needs_no_header(tmp_path, text):
    (file := tmp_path / "edges.txt").write_text(text)
    data = read_edge_table(file)
    assert data.names.to_series().to_list() == ["1", "2", "3"]
    assert data.edges.tolist() == [[0, 1], [1, 2]]


def test_a_second_header_is_no_edge(tmp_path):
    (file := tmp_path / "edges.csv").write_text("People,People 2,More\nSource,Target,w\na,b,1\n")
    with pytest.raises(InvalidInput, match=r"line 2.*second header"):
        read_edge_table(file)


@pytest.mark.parametrize(
    ("graph", "cause"), [(nx.path_graph(9), "too few"), (nx.complete_graph(12), "linked already")]
)
def test_a_graph_with_nothing_to_predict_is_refused(tmp_path, graph, cause):
    nx.write_edgelist(graph, tmp_path / "edges.txt", data=False)
    with pytest.raises(InvalidInput, match=cause):
        pose_links(tmp_path / "edges.txt", None, Reading(), seed=0)


def test_calibration_recovers_the_true_log_odds():
    generator = np.random.default_rng(0)
    z = np.append(generator.normal(1, 1, 5000), generator.normal(-1, 1, 20_000))  # log odds 2·z
    assert logistic_fit(z + 3, np.arange(len(z)) < 5000) == pytest.approx((2, -6), rel=0.05)


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({}, "either `pairs`, or `node`"),
        ({"pairs": [[0, 1], [2, "2"]]}, "pairs[1]: names one node twice"),
        ({"pairs": [[0, 1, 2]]}, "pairs[0]"),
        ({"node": "nobody"}, "no node nobody"),
        ({"node": 0, "graph": {"x": [[1]], "edge_index": []}}, "graph.x: rows have 1 values"),
    ],
)
async def test_a_bad_request_is_named(client, body, cause):
    reply = await client.post("/v1/graphs/links", json=body)
    assert reply.status_code == 422 and cause in reply.json()["detail"]


@pytest.mark.anyio
async def test_no_pairs_give_no_links(client):
    assert (await client.post("/v1/graphs/links", json={"pairs": []})).json()["links"] == []
