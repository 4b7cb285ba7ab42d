"""Vectors from each kind of graph model, their nearest neighbours, and clusters."""

import numpy as np
import pytest
import torch
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import NearestNeighbors

from tests import random_graphs
from trine.graphs.embeddings import geometry
from trine.graphs.network import GraphNetwork
from trine.runtime.sessions import Runtime
from trine_training.graphs.networks import Design, Ensemble, build
from trine_training.graphs.sparse import batch_of
from trine_training.graphs.tracing import save_network

pytestmark = pytest.mark.anyio


def blobs():
    generator = np.random.default_rng(0)
    labels = np.repeat(range(5), [150, 80, 40, 20, 10])
    points = generator.normal(size=(5, 16))[labels] + generator.normal(size=(300, 16)) / 5
    return geometry.unit(points.astype(np.float32)), labels


def test_nearest_neighbours_are_those_of_scikit_learn(monkeypatch):
    monkeypatch.setattr(geometry, "PRODUCTS_AT_ONCE", 2000)
    vectors = geometry.unit(np.random.default_rng(0).normal(size=(300, 8)))
    distances, expected = NearestNeighbors(n_neighbors=4, metric="cosine").fit(vectors).kneighbors()
    found, cosines = geometry.nearest(vectors, np.arange(300), 4)
    assert (found == expected).all() and cosines == pytest.approx(1 - distances)


def test_clusters_are_found_and_numbered_by_size():
    vectors, labels = blobs()
    assert (geometry.clusters(vectors, 5) == labels).all()
    assert (geometry.clusters(np.ones((6, 1), np.float32), 3) == 0).all()


@pytest.mark.parametrize("pooled", [False, True])
def test_vectors_are_what_each_members_last_layer_reads(tmp_path, pooled):
    spec, graph = random_graphs.spec_with(), random_graphs.random_graph(20, 40)
    torch.manual_seed(0)
    members = [build(Design(layer=x, width=8), spec, pooled=pooled) for x in ("gat", "gin")]
    ensemble, read = Ensemble(members, [1, 1], shift=0.0).eval(), []
    spec.labels = []  # so that the answer is left out
    save_network(tmp_path, ensemble, spec)
    for each in members:
        last = each.head[-1] if pooled else each.head
        last.register_forward_pre_hook(lambda _, given: read.append(given[0].detach().numpy()))
    ensemble(batch_of(random_graphs.inputs_of(spec, [graph]), random_graphs.CPU))
    (vectors,) = GraphNetwork(tmp_path, spec, Runtime(), pooled=pooled).vectors([graph])
    expected = np.hstack([geometry.unit(each) for each in read]) / 2**0.5
    assert np.sort(vectors) == pytest.approx(np.sort(expected), abs=1e-5)


async def embedded(client, **body):
    return (
        (await client.post("/v1/graphs/embed", json=body)).raise_for_status().json()["embeddings"]
    )


@pytest.mark.parametrize("model", ["cora", "cora-links"])
async def test_coras_clusters_and_neighbours_follow_its_topics(client, model):
    reply = await client.post("/v1/graphs/nodes", json={"model": "cora"})
    topics = {each["id"]: each["label"] for each in reply.json()["predictions"]}
    nodes = await embedded(client, model=model, clusters=7, nearest=1, vectors=False)
    assert (
        adjusted_rand_score([topics[x["id"]] for x in nodes], [x["cluster"] for x in nodes]) > 0.35
    )
    assert np.mean([topics[x["id"]] == topics[x["nearest"][0]["id"]] for x in nodes]) > 0.85
    near = nodes[5]["nearest"][0]
    first, second = await embedded(client, model=model, nodes=[5, near["id"]], clusters=7)
    assert np.dot(first["vector"], second["vector"]) == pytest.approx(near["similarity"], abs=1e-4)
    assert first["cluster"] == nodes[5]["cluster"]


async def test_like_molecules_lie_near(client):
    smiles = ["CCCCCCCCO", "c1ccccc1C(=O)O", "OCCCCCCCCC", "OC(=O)c1ccccc1"]
    found = await embedded(client, graphs=[{"smiles": each} for each in smiles], nearest=9)
    assert [each["nearest"][0]["id"] for each in found] == [2, 3, 0, 1]
    assert found[1]["nearest"][0]["similarity"] == pytest.approx(1, abs=1e-4)


async def test_a_bundle_of_the_first_format_embeds(client):
    graph = {"x": [[1, 0, 0, 0, 0, 0, 0]] * 2, "edge_index": [[0], [1]]}
    (only,) = await embedded(client, model="mutag", graphs=[graph], nearest=1)
    assert len(only["vector"]) > 8 and only["nearest"] == []


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"model": "bbbp", "nodes": [0]}, "give a list of them as `graphs`"),
        ({"model": "cora", "graphs": [{"smiles": "C"}]}, "embeds the nodes of one `graph`"),
        ({"graphs": [{"smiles": "C"}], "clusters": 2}, "only 1 to cluster"),
        ({"model": "cora", "nodes": ["nobody"]}, "no node nobody"),
        ({"nodes": [0]}, "cora, cora-links"),
    ],
)
async def test_a_bad_request_is_named(client, body, cause):
    reply = await client.post("/v1/graphs/embed", json=body)
    assert reply.status_code == 422 and cause in reply.json()["detail"]
