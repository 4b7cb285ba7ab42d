"""Exported graph networks against PyG and plain sums, and the graph routes."""

import networkx as nx
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from torch_geometric import nn as pyg
from torch_geometric.utils import remove_self_loops, to_undirected

from trine.graphs.network import GraphNetwork
from trine.graphs.stored import load_graph
from trine.graphs.structure import Graph, Groups
from trine.runtime.bundle import BUNDLED
from trine.runtime.sessions import Runtime
from trine_training.graphs.networks import NodeNetwork, PooledNetwork, save_network

WIDTH = 7


def random_graph(nodes, edges, seed=0):
    generator = np.random.default_rng(seed)
    x = generator.standard_normal((nodes, WIDTH), np.float32)
    return Graph(x, generator.integers(nodes, size=(2, edges)))


graphs = st.builds(random_graph, st.integers(1, 40), st.integers(0, 120), st.integers(0, 1000))
STAR = Graph(random_graph(51, 0).x, np.stack([np.arange(1, 51), np.zeros(50, int)]))


def exported(network, folder):
    for parameter in network.parameters():
        parameter.data += torch.randn_like(parameter) / 10  # no bias or ε stays zero
    save_network(folder, network.eval(), WIDTH)
    return network, GraphNetwork(folder, Runtime("cpu", 2))


@pytest.fixture(scope="module")
def gcn(tmp_path_factory):
    torch.manual_seed(0)
    return exported(NodeNetwork("gcn", [WIDTH, 16, 3]), tmp_path_factory.mktemp("gcn"))


@pytest.fixture(scope="module")
def gin(tmp_path_factory):
    torch.manual_seed(0)
    return exported(PooledNetwork("gin", [WIDTH, 16, 3]), tmp_path_factory.mktemp("gin"))


def for_pyg(graph):
    edges = to_undirected(
        remove_self_loops(torch.from_numpy(graph.edges))[0], num_nodes=len(graph.x)
    )
    return torch.from_numpy(graph.x), edges


@given(graph=graphs | st.just(STAR))
@torch.no_grad()
def test_the_exported_gcn_matches_pyg(gcn, graph):
    h, edges = for_pyg(graph)
    for index, layer in enumerate(gcn[0].layers):
        theirs = pyg.GCNConv(layer.linear.in_features, layer.linear.out_features)
        theirs.lin.weight, theirs.bias = layer.linear.weight, layer.bias
        h = theirs(h.relu() if index else h, edges)
    assert_allclose(gcn[1]([graph])[0], h.softmax(1), atol=1e-5)


@given(graph=graphs | st.just(STAR))
@torch.no_grad()
def test_the_exported_gin_matches_pyg(gin, graph):
    (layer,) = gin[0].layers
    theirs = pyg.GINConv(torch.nn.Identity(), eps=layer.epsilon.item())
    h = layer.rest(layer.linear(theirs(*for_pyg(graph)))).relu()
    pooled = torch.cat([pyg.global_add_pool(h, None), pyg.global_mean_pool(h, None)], 1)
    assert_allclose(gin[1]([graph])[0], gin[0].head(pooled).softmax(1), atol=1e-4)


@given(graph=graphs, seed=st.integers(0, 100))
def test_renumbering_nodes_changes_nothing(gcn, gin, graph, seed):
    order = np.random.default_rng(seed).permutation(len(graph.x))
    renumbered = Graph(graph.x[order], np.argsort(order)[graph.edges])
    assert_allclose(gcn[1]([renumbered])[0], gcn[1]([graph])[0][order], atol=1e-5)
    assert_allclose(gin[1]([renumbered])[0], gin[1]([graph])[0], atol=1e-4)


def test_graphs_in_a_batch_are_answered_as_if_alone(gcn, gin):
    batch = [random_graph(1, 0), random_graph(3, 2), random_graph(900, 4000)]
    for _, network in (gcn, gin):
        for graph, together in zip(batch, network(batch), strict=True):
            assert_allclose(together, network([graph])[0], atol=1e-5)


def test_many_edges_into_few_nodes_give_the_same_sums_each_time(gcn):
    count = 100_000
    graph = Graph(random_graph(count, 0).x, np.stack([np.arange(count), np.arange(count) % 10]))
    first = gcn[1]([graph])[0]
    for _ in range(5):
        assert_array_equal(gcn[1]([graph])[0], first)


@given(graphs)
def test_tables_sum_what_the_adjacency_matrix_sums(graph):
    adjacency = np.eye(len(graph.x))
    adjacency[tuple(graph.edges)] = adjacency[tuple(graph.edges[::-1])] = 1
    tables, places = Groups.neighbourhoods(graph).tables()
    sums = np.concatenate([graph.x[table].sum(axis=0) for table in tables])[places]
    assert_allclose(sums, adjacency @ graph.x, atol=1e-4)


async def predictions(client, route, **body):
    reply = await client.post(f"/v1/graphs/{route}", json=body)
    return reply.raise_for_status().json()["predictions"]


def numbers(predictions):
    return [list(each["probabilities"].values()) for each in predictions]


@pytest.mark.anyio
async def test_every_json_form_gives_the_same_class(client):
    atoms = [0, 0, 0, 0, 0, 0, 1, 2, 2]  # nitrobenzene
    molecule = nx.cycle_graph(6)
    molecule.add_edges_from([(0, 6), (6, 7), (6, 8)])
    nx.set_node_attributes(molecule, dict(enumerate(atoms)), "label")
    x, edges = np.eye(7)[atoms].tolist(), np.array(molecule.edges).T
    links = [{"source": source, "target": target} for source, target in molecule.edges]
    forms = [
        {"x": x, "edge_index": edges.tolist()},
        {"x": x, "edge_index": np.hstack([edges, edges[::-1], edges, [[3], [3]]]).tolist()},
        nx.node_link_data(nx.relabel_nodes(molecule, lambda node: f"atom {node}")),
        {"nodes": [{"x": row} for row in x], "links": links},
    ]
    first, *others = await predictions(client, "classify", graphs=forms)
    assert set(first["probabilities"]) == {"-1", "1"}
    assert first["label"] == max(first["probabilities"], key=first["probabilities"].get)
    assert_allclose(numbers(others), numbers([first]) * 3, atol=1e-5)


@pytest.mark.anyio
async def test_the_stored_graph_answers_by_id_as_the_posted_one_does(client):
    raw, _ = load_graph(BUNDLED / "cora/graph.npz")
    posted = {"x": raw.x.astype(int).tolist(), "edge_index": raw.edges.tolist()}
    everyone = await predictions(client, "nodes", graph=posted)
    assert [each["id"] for each in everyone] == list(range(2708))
    assert_allclose(numbers(await predictions(client, "nodes")), numbers(everyone), atol=1e-6)
    some = await predictions(client, "nodes", nodes=[1700, "3"])
    assert [(each["id"], each["label"]) for each in some] == [
        (1700, everyone[1700]["label"]),
        ("3", everyone[3]["label"]),
    ]


@pytest.mark.anyio
async def test_a_posted_graph_is_answered_in_its_own_ids(client):
    nodes = [{"id": "a", "w19": 1, "w81": 1}, {"id": "b", "w7": 1}, {"id": "isolated and blank"}]
    graph = {"nodes": nodes, "edges": [{"source": "a", "target": "b"}]}
    answers = await predictions(client, "nodes", graph=graph)
    assert [each["id"] for each in answers] == [node["id"] for node in nodes]
    assert_allclose(np.sum(numbers(answers), axis=1), 1, atol=1e-5)
    assert await predictions(client, "nodes", graph=graph, nodes=["b"]) == answers[1:2]


@pytest.mark.gpu
@pytest.mark.parametrize(("name", "width"), [("mutag", 7), ("cora", 1433)])
def test_cuda_gives_the_cpu_probabilities(name, width):
    batch = [random_graph(1, 0), random_graph(20, 30), random_graph(900, 4000)]
    batch = [Graph(np.resize(each.x, (len(each.x), width)) / 10, each.edges) for each in batch]
    on_cuda, on_cpu = (
        GraphNetwork(BUNDLED / name, Runtime(each))(batch) for each in ("cuda", "cpu")
    )
    assert_allclose(np.concatenate(on_cuda), np.concatenate(on_cpu), atol=1e-4)
