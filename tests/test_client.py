"""`trine.Client`, its async form, and the app in a user's own tests."""

import subprocess
import sys
from contextlib import nullcontext

import httpx
import networkx as nx
import numpy as np
import pytest
import torch
from PIL import Image

import trine
from benchmarks.pyg import Data
from trine import errors, testing
from trine.client.inputs import as_lists


@pytest.fixture(scope="module")
def client():
    with trine.Client(transport=testing.Transport(device="cpu")) as client:
        yield client


def test_the_client_loads_neither_onnxruntime_nor_the_server():
    code = "import sys, trine; trine.Client(); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "httpx" in loaded
    assert not {"onnxruntime", "onnx", "fastapi", "torch", "networkx"} & set(loaded)


def test_one_line_gives_an_httpx_client_over_the_app():
    with testing.http_client(api_key="sesame") as http:
        assert isinstance(http, httpx.Client)
        assert http.post("/v1/graphs/nodes", json={"nodes": [0]}).status_code == 401


def test_the_developers_variables_do_not_reach_the_app(monkeypatch):
    monkeypatch.setenv("TRINE_API_KEY", "sesame")
    with testing.http_client() as http:
        assert http.get("/v1/models").status_code == 200


def test_every_form_of_a_graph_gives_the_same_answer(client):
    graph = nx.relabel_nodes(nx.cycle_graph(4), {0: ("a", 1), 1: np.int64(7)})
    nx.set_node_attributes(graph, dict(zip(graph, np.array([0, 1, 2, 2]), strict=True)), "label")
    x, edges = np.eye(7)[[0, 1, 2, 2]], np.array([[0, 1, 2, 3], [1, 2, 3, 0]])
    forms = [graph, (x, edges), Data(torch.tensor(x), torch.tensor(edges))]
    forms.append({"x": x, "edge_index": edges})
    first, *rest = client.classify_graphs(forms, model="mutag").predictions
    assert all(each["probabilities"] == pytest.approx(first["probabilities"]) for each in rest)
    for lone in (*forms[:1], *forms[2:], "CCO"):
        assert len(client.classify_graphs(lone).predictions) == 1


def test_text_and_graph_routes(client):
    assert "Haus" in client.translate(["The house."], "en", "de").translations[0].text
    assert client.generate_text("I", seed=1) == client.generate_text("I", seed=1)
    assert client.score_text("I am here.").scores[0].tokens > 3
    assert client.classify_nodes(nodes=np.array([5])).predictions[0]["id"] == 5
    assert client.explain("CCO").influences[0]["element"] in "CO"
    assert client.links(pairs=np.array([[0, 1]])).links[0]["target"] == 1
    assert len(client.embed(nodes=[0], nearest=2, model="cora").embeddings[0]["nearest"]) == 2
    assert len(nx.node_link_graph(client.generate_graphs(nodes=20).graphs[0])) == 20
    assert client.model("cora").name in [each.name for each in client.models().models]


def test_images_come_and_go_as_pil_images(client):
    (image,) = client.sample(label="Bag", seed=7, model="fashion-gan")
    assert isinstance(image, Image.Image) and image.info["label"] == "Bag"
    mask = np.arange(28 * 28).reshape(28, 28) >= 14 * 28
    (done,) = client.complete(image, mask, label="Bag", model="fashion-pixelrnn")
    assert np.array_equal(np.array(done)[:14], np.array(image)[:14])
    forms = [image, np.array(image)]
    first, second = client.score_images(forms, label="Bag", model="fashion-pixelrnn").scores
    assert first.bits_per_dim == pytest.approx(second.bits_per_dim, abs=1e-4)
    assert len(client.classify_images(forms).predictions) == 2


def test_errors_are_typed(client):
    with pytest.raises(errors.UnknownModel, match="nobody"):
        client.model("nobody")
    with pytest.raises(errors.InvalidInput, match="not valid SMILES"):
        client.classify_graphs(["C1CC"])


@pytest.mark.parametrize(("waits", "tries"), [("2 1", 3), ("1 " * 9, 4), ("600", 1)])
def test_a_busy_server_is_asked_again_after_the_wait_that_it_names(monkeypatch, waits, tries):
    replies = [httpx.Response(429, headers={"Retry-After": each}) for each in waits.split()]
    replies.append(httpx.Response(200, json={"models": [], "errors": {}}))
    slept, left = [], iter(replies)
    monkeypatch.setattr("trine.client.clients.time.sleep", slept.append)
    client = trine.Client(retries=3, transport=httpx.MockTransport(lambda _: next(left)))
    with nullcontext() if tries == len(replies) else pytest.raises(errors.RateLimited):
        client.models()
    assert [int(wait) for wait in slept] == [*map(int, waits.split())][: tries - 1]


@pytest.mark.anyio
async def test_the_async_client_sends_its_key(keyed_server):
    async with trine.AsyncClient(keyed_server.url, "sesame") as client:
        assert (await client.classify_nodes(nodes=[0])).model == "cora"
    async with trine.AsyncClient(keyed_server.url, "wrong") as client:
        with pytest.raises(errors.Unauthorized):
            await client.models()


@pytest.mark.parametrize("last", [2, 0.5, 2**40, np.nan, np.inf])
@pytest.mark.parametrize("kind", [np.array, lambda x: torch.tensor(x, requires_grad=True)])
def test_a_matrix_travels_as_integers_only_if_that_changes_nothing(kind, last):
    sent = as_lists(kind([[0.0, -1.0, last]]))
    np.testing.assert_array_equal(sent, [[0, -1, last]])
    assert isinstance(sent[0][0], int) == (last == 2)
