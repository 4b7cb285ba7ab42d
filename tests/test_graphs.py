"""The graph routes, on the bundled models."""

from pathlib import Path

import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.random_graphs import random_graph
from trine.catalog import load_model
from trine.graphs import molecules
from trine.graphs.explanation import strongest
from trine.graphs.stored import load_graph
from trine.graphs.structure import Graph
from trine.runtime.bundle import BUNDLED
from trine.runtime.sessions import Runtime

NITROBENZENE = nx.cycle_graph(6)
NITROBENZENE.add_edges_from([(0, 6), (6, 7), (6, 8)])
ATOMS = [0, 0, 0, 0, 0, 0, 1, 2, 2]
nx.set_node_attributes(NITROBENZENE, dict(enumerate(ATOMS)), "label")


async def answer(client, route, **body):
    return (await client.post(f"/v1/graphs/{route}", json=body)).raise_for_status().json()


async def predictions(client, route, **body):
    return (await answer(client, route, **body))["predictions"]


def numbers(predictions):
    return [list(each["probabilities"].values()) for each in predictions]


@pytest.fixture(scope="module")
def cora():
    raw, _ = load_graph(BUNDLED / "cora/graph.npz")
    return {"x": raw.x.astype(int).tolist(), "edge_index": raw.edges.tolist()}


@pytest.mark.anyio
async def test_every_json_form_gives_the_same_class(client):
    x, edges = np.eye(7)[ATOMS].tolist(), np.array(NITROBENZENE.edges).T
    links = [{"source": source, "target": target} for source, target in NITROBENZENE.edges]
    forms = [
        {"x": x, "edge_index": edges.tolist()},
        {"x": x, "edge_index": np.hstack([edges, edges[::-1], edges, [[3], [3]]]).tolist()},
        {"x": x, "edge_index": edges.tolist(), "edge_attr": [1] * 9, "smiles": "a note"},
        nx.node_link_data(nx.relabel_nodes(NITROBENZENE, lambda node: f"atom {node}")),
        {"nodes": [{"x": row} for row in x], "links": links},
    ]
    first, *others = await predictions(client, "classify", graphs=forms)
    assert set(first["probabilities"]) == {"-1", "1"}
    assert first["label"] == max(first["probabilities"], key=first["probabilities"].get)
    assert_allclose(numbers(others), numbers([first]) * 4, atol=1e-5)


@pytest.mark.anyio
async def test_the_stored_graph_answers_by_id_as_the_posted_one_does(client, cora):
    everyone = await predictions(client, "nodes", graph=cora)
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


@pytest.mark.anyio
async def test_an_added_node_is_answered_as_in_the_whole_graph_and_is_not_kept(client, cora):
    (sources, targets), row = cora["edge_index"], cora["x"][5]
    whole = {"x": [*cora["x"], row], "edge_index": [[*sources, 2708, 2708], [*targets, 0, 900]]}
    expected = await predictions(client, "nodes", graph=whole, nodes=[2708, 900])
    before = await predictions(client, "nodes", nodes=[900])
    links = [{"source": "new", "target": 0}, {"source": "900", "target": "new"}]
    add = {"nodes": [{"id": "new", "x": row}], "links": links}
    assert [each["id"] for each in await predictions(client, "nodes", add=add)] == ["new"]
    answers = await predictions(client, "nodes", add=add, nodes=["new", 900])
    assert_allclose(numbers(answers), numbers(expected), atol=1e-5)
    assert before != answers[1:] and before == await predictions(client, "nodes", nodes=[900])


@pytest.mark.anyio
async def test_a_neighbours_effect_is_what_cutting_the_link_does(client, cora):
    explained = await answer(client, "explain", node=0)
    posted = await answer(client, "explain", node=0, graph=cora)
    assert [each["id"] for each in posted["influences"]] == [
        each["id"] for each in explained["influences"]
    ]
    assert sorted(each["id"] for each in explained["influences"]) == [633, 1862, 2582]
    first, edges = explained["influences"][0], np.array(cora["edge_index"])
    kept = edges[:, ~np.isin(edges, [0, first["id"]]).all(axis=0)].tolist()
    (cut,) = await predictions(client, "nodes", graph=cora | {"edge_index": kept}, nodes=[0])
    label, probabilities = explained["prediction"].values()
    assert first["effect"] == pytest.approx(
        probabilities[label] - cut["probabilities"][label], abs=1e-5
    )


@pytest.mark.anyio
async def test_a_few_strong_suspects_are_found_among_many():
    strengths, tried = np.full(20_000, 1e-7), []
    strengths[[17, 19_999]] = 0.2, -0.5

    async def effects_without(groups):
        tried.extend(groups)
        return np.array([strengths[group].sum() for group in groups])

    found, effects = await strongest(np.arange(20_000), 1_000_000, effects_without)
    assert (found[:2].tolist(), effects[:2].tolist()) == ([19_999, 17], [-0.5, 0.2])
    assert len(tried) < 150


@pytest.mark.anyio
async def test_molecules_are_the_same_however_they_are_spelt(client):
    spellings = ["CC(=O)Oc1ccccc1C(=O)O", " OC(=O)C1=CC=CC=C1OC(C)=O", "C", "[Na+].[Cl-]", "[U]"]
    reply = await answer(client, "classify", graphs=[{"smiles": each} for each in spellings])
    aspirin, again, *odd = numbers(reply["predictions"])
    assert reply["model"] == "bbbp" and aspirin != odd[0]
    assert_allclose(aspirin, again, atol=1e-5)
    assert_allclose(np.sum(odd, axis=1), 1, atol=1e-5)


@pytest.mark.anyio
async def test_explaining_a_molecule_names_its_atoms(client):
    reply = await answer(client, "explain", graph={"smiles": "NCCc1ccc(O)c(O)c1"}, top=20)
    elements = {each["id"]: each["element"] for each in reply["influences"]}
    assert "".join(elements[at] for at in range(11)) == "NCCCCCCOCOC"
    strengths = [abs(each["effect"]) for each in reply["influences"]]
    assert strengths == sorted(strengths, reverse=True) and strengths[0] > 0.01
    assert (await answer(client, "explain", graph={"smiles": "C"}))["influences"] == []


def test_atoms_have_their_flags_and_shares():
    graph = molecules.molecule_graph(molecules.read_molecule("Oc1ccccc1"))
    oxygen = dict(zip(molecules.ATOM_COLUMNS, graph.x[0], strict=True))
    assert {name for name, value in oxygen.items() if value == 1} == {
        "element=O", "neighbours=1", "hydrogens=1", "hybridisation=SP2", "smallest ring=0",
    }  # fmt: skip
    assert oxygen["polar surface"] == pytest.approx(20.23)
    assert graph.edge_x.sum(axis=0).tolist() == [1, 0, 0, 6, 7, 6]


def test_a_bundle_of_the_first_release_gives_its_answers():
    model = load_model(Path(__file__).parent / "formats/1/graph-classification", Runtime())
    graph = Graph(np.eye(7, dtype=np.float32)[ATOMS], np.array(NITROBENZENE.edges).T)
    assert_allclose(np.log(model.network([graph])[0]), [[-0.0, -15.1338]], atol=1e-3)
    model.close()


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["mutag", "cora", "bbbp"])
def test_cuda_gives_the_cpu_probabilities(name):
    models = [load_model(BUNDLED / name, Runtime(each)) for each in ("cuda", "cpu")]
    width = len(models[0].spec.features.columns)
    batch = [
        Graph(
            np.resize(each.x, (len(each.x), width)) / 10,
            each.edges,
            np.resize(each.edge_x, (len(each.edge_x), len(molecules.BOND_COLUMNS))),
        )
        for each in (random_graph(1, 0), random_graph(20, 30), random_graph(900, 4000))
    ]
    assert_allclose(*(model.network.in_batches(batch) for model in models), atol=1e-4)
    for model in models:
        model.close()
