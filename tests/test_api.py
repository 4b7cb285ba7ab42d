"""What holds for every route."""

import asyncio
import json

import httpx
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

pytestmark = pytest.mark.anyio

ATOM = [1, 0, 0, 0, 0, 0, 0]
TEXT = {"text": "Hello.", "source": "en", "target": "de"}


def classify(**graph):
    return "/v1/graphs/classify", {"graphs": [{"x": [ATOM], "edge_index": []}, graph]}


async def test_models_are_listed_with_their_devices(client):
    models = (await client.get("/v1/models")).json()["models"]
    assert {model["name"]: (model["device"], model["precision"]) for model in models} == {
        "bbbp": ("cpu", "fp32"),
        "cora": ("cpu", "fp32"),
        "cora-links": ("cpu", "fp32"),
        "enzymes": ("cpu", "int8"),
        "everyday-en": ("cpu", "int8"),
        "everyday-en-de": ("cpu", "int8"),
        "fashion-gan": ("cpu", "fp32"),
        "fashion-pixelcnn": ("cpu", "fp32"),
        "fashion-pixelrnn": ("cpu", "fp32"),
        "mutag": ("cpu", "fp32"),
        "rotated-digits": ("cpu", "fp32"),
    }


async def test_every_cards_example_is_answered(client):
    for model in (await client.get("/v1/models")).json()["models"]:
        example = (await client.get(f"/v1/models/{model['name']}")).json()["example"]
        assert (await client.post(example["path"], json=example["body"])).json()["model"] == model[
            "name"
        ]


async def test_every_example_in_the_docs_is_answered(client):
    assert (await client.get("/docs")).status_code == 200
    document = (await client.get("/openapi.json")).json()
    paths = document["paths"].items()
    posts = {path: each["post"] for path, each in paths if "post" in each and "/v1/" in path}
    assert "multipart/form-data" in posts.pop("/v1/translate/file")["requestBody"]["content"]
    assert len(posts) == 14
    for path, operation in posts.items():
        name = operation["requestBody"]["content"]["application/json"]["schema"]["$ref"]
        (example,) = document["components"]["schemas"][name.rpartition("/")[2]]["examples"]
        assert (await client.post(path, json=example)).status_code == 200


async def test_readiness_follows_the_workers(client, app, monkeypatch):
    assert (await client.get("/health/ready")).status_code == 200
    monkeypatch.setattr(app.state.shelf.registry["mutag"].queue, "closed", True)
    reply = await client.get("/health/ready")
    assert (reply.status_code, reply.headers["retry-after"]) == (503, "1")
    assert (await client.get("/health/live")).status_code == 200


@pytest.mark.parametrize(
    ("request_", "status", "cause"),
    [
        (("/v1/translate", {"text": "Hi"}), 422, "source: Field required"),
        (("/v1/translate", TEXT | {"text": ["Hi", 3]}), 422, "text: item 1"),
        (("/v1/translate", TEXT | {"text": "a" * 2_000_001}), 422, "limit of 2,000,000"),
        (("/v1/translate", TEXT | {"text": "\ud800"}), 400, "surrogate"),
        (("/v1/translate", TEXT | {"beams": 0}), 422, "beams"),
        (("/v1/translate", TEXT | {"beam": 4}), 422, "beam: Extra"),
        (("/v1/translate", TEXT | {"target": "ja"}), 422, "loaded pairs: de-en, en-de"),
        (("/v1/translate", TEXT | {"model": "nobody"}), 404, "loaded: bbbp, cora"),
        (("/v1/translate", TEXT | {"model": "cora"}), 422, "use one of: everyday-en-de"),
        (("/v1/translate", [TEXT]), 422, "JSON object"),
        (
            classify(x=[ATOM], edge_index=[[0], [-1]]),
            422,
            "graphs[1].edge_index: edge 0 names node -1",
        ),
        (classify(x=[ATOM], edge_index=[[0, 0], [0, 99]]), 422, "edge 1 names node 99"),
        (classify(x=[ATOM], edge_index=[[0], [0], [0]]), 422, "has 3 rows"),
        (classify(x=[ATOM], edge_index=[[0], [0.5]]), 422, "row 1, column 0"),
        (classify(x=[ATOM, ATOM[1:], [*ATOM, 0]], edge_index=[]), 422, "graphs[1].x: row 1 has 6"),
        (classify(x=[[1, 0]], edge_index=[]), 422, "the model takes 7"),
        (
            classify(x=[[float("nan")] * 7], edge_index=[]),
            422,
            "row 0, column 0 should be a finite",
        ),
        (classify(x=[[1e300] * 7], edge_index=[]), 422, "finite"),
        (classify(x=[], edge_index=[]), 422, "has 0 nodes"),
        (classify(x=[ATOM]), 422, "`x` with `edge_index`"),
        (classify(nodes=[{"id": "a"}, {"id": "a"}], links=[]), 422, "nodes[1].id: 'a' is repeated"),
        (classify(nodes=[{"id": 1}], links=[{"source": 1, "target": 2}]), 422, "links[0].target"),
        (classify(nodes=[{"id": 1, "element": "C"}], links=[]), 422, "lacks the attributes label"),
        (("/v1/graphs/nodes", {"graph": {"nodes": [{"W1": 1}], "links": []}}), 422, "none has an"),
        (classify(nodes=[{"label": 0}, {"lable": 0}], links=[]), 422, "nodes[1]: lacks"),
        (classify(nodes=[{"id": 1, "label": 77}], links=[]), 422, "nodes[0].label"),
        (("/v1/graphs/nodes", {"nodes": [0, 99999]}), 422, "no node 99999"),
        (
            ("/v1/graphs/classify", {"graphs": [{"smiles": "C1CC"}]}),
            422,
            "graphs[0].smiles: 'C1CC'",
        ),
        (("/v1/graphs/classify", {"graphs": [{"smiles": "C" * 6000}]}), 422, "over the limit"),
        (classify(smiles="CCO"), 422, "graphs[1].smiles: this model was not trained on SMILES"),
        (classify(x=[ATOM], edge_index=[[0], [0]], edge_attr=[]), 422, "0 rows for 1 edges"),
        (("/v1/graphs/nodes", {"add": {"nodes": [{"id": 5}]}}), 422, "already has 5"),
        (("/v1/graphs/nodes", {"add": {"links": [{"source": 1}]}}), 422, "add.links[0].target"),
        (("/v1/graphs/explain", {"model": "cora"}), 422, "name the one to explain"),
        (("/v1/graphs/explain", {"model": "bbbp", "node": 1}), 422, "give `graph` and no `node`"),
        (("/v1/images/sample", {}), 422, "fashion-gan, fashion-pixelcnn"),
        (("/v1/images/sample", {"model": "fashion-gan", "label": "Hat"}), 422, "Trouser"),
        (("/v1/images/sample", {"model": "fashion-gan", "label": -1}), 422, "from 0 to 9"),
        (("/v1/images/sample", {"model": "fashion-gan", "count": 10**6}), 422, "count"),
        (("/v1/images/sample", {"model": "fashion-gan", "seed": 10**30}), 422, "seed"),
        (("/v1/nothing", {}), 404, "/docs"),
        (("/v1/models", {}), 405, "POST /v1/models"),
    ],
)
async def test_bad_input_gets_a_problem_that_names_the_cause(client, request_, status, cause):
    reply = await client.post(request_[0], content=json.dumps(request_[1]))
    assert reply.headers["content-type"] == "application/problem+json"
    assert reply.status_code == reply.json()["status"] == status
    assert cause in reply.json()["detail"]


@pytest.mark.parametrize(
    "content", [b"{", b"\xff\xfe\x00", b"[" * 100_000], ids=["cut", "binary", "deep"]
)
async def test_a_body_that_is_not_json_is_refused(client, content):
    assert (await client.post("/v1/translate", content=content)).status_code == 400


async def test_an_oversized_body_is_refused_even_without_a_length(client, monkeypatch):
    async def chunks():
        for _ in range(3):
            yield b" " * 2**20

    monkeypatch.setattr("trine.text.schemas.TranslateRequest.most_bytes", 2**21)
    assert (await client.post("/v1/translate", content=chunks())).status_code == 413


FIELDS = (
    "text source target beams graphs graph x edge_index nodes links edges id label w0 seed count"
)
leaves = (
    st.none() | st.booleans() | st.integers(-2, 3) | st.floats() | st.sampled_from(["en", "de", ""])
)
values = st.recursive(
    leaves | st.just(ATOM),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(FIELDS.split()), inner)
    ),
    max_leaves=8,
)
objects = st.lists(
    st.dictionaries(st.sampled_from(["id", "label", "x", "w0", "source", "target"]), values)
)
graphs = st.fixed_dictionaries({"x": values, "edge_index": values}) | st.fixed_dictionaries(
    {"nodes": objects, "links": objects}
)


@settings(max_examples=150, suppress_health_check=list(HealthCheck))
@given(graph=graphs, value=values)
def test_no_body_causes_a_server_error(app, graph, value):
    async def statuses():
        async with httpx.AsyncClient(
            transport=httpx.ASGITransport(app), base_url="http://t"
        ) as client:
            return {
                (await client.post(f"/v1/{path}", content=json.dumps(body))).status_code
                for path, body in (
                    ("graphs/classify", {"graphs": [graph]}),
                    ("graphs/classify", {"graphs": value}),
                    ("graphs/nodes", {"graph": graph}),
                    ("graphs/nodes", {"nodes": value or []}),
                    ("graphs/nodes", {"add": graph}),
                    ("graphs/explain", {"graph": graph, "node": value}),
                    ("graphs/explain", {"model": "mutag", "graph": graph}),
                    ("graphs/classify", {"graphs": [{"smiles": value}]}),
                    ("translate", TEXT | {"text": value}),
                    ("images/sample", {"model": "fashion-gan", "label": value}),
                )
            }

    assert asyncio.run(statuses()) <= {200, 422}


async def test_a_hang_up_withdraws_the_work(app, monkeypatch):
    queue, futures = app.state.shelf.registry["fashion-pixelcnn"].queue, []
    submit, submitted = queue.submit, asyncio.Event()

    def spy(items, **options):
        futures.append(submit(items, **options))
        submitted.set()
        return futures[-1]

    body = json.dumps({"model": "fashion-pixelcnn", "count": 1000}).encode()
    messages = [{"type": "http.request", "body": body}]

    async def receive():
        if messages:
            return messages.pop()
        await submitted.wait()
        return {"type": "http.disconnect"}

    async def send(_):
        await asyncio.sleep(0.01)

    monkeypatch.setattr(queue, "submit", spy)
    scope = {"type": "http", "method": "POST", "path": "/v1/images/sample", "headers": []}
    await app(scope | {"query_string": b""}, receive, send)
    assert futures[0].cancelled()
