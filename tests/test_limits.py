"""Limits, overload and deadlines."""

import asyncio
import json
import threading

import numpy as np
import pytest

from trine.runtime.queues import WorkQueue

pytestmark = pytest.mark.anyio

TEXT = {"text": "Hello.", "source": "en", "target": "de"}
SAMPLE = {"model": "fashion-gan"}


@pytest.fixture
def stalled(app, monkeypatch):
    """Holds the GAN's workers until it is set."""
    queue, released = app.state.shelf.registry["fashion-gan"].queue, threading.Event()
    run = queue._run
    monkeypatch.setattr(queue, "_run", lambda items: released.wait(60) and run(items))
    yield released
    released.set()


async def test_five_thousand_sentences_come_back_in_order(client):
    texts = [f"I have {{n{number}}} books." for number in range(5000)]
    reply = await client.post("/v1/translate", json=TEXT | {"text": texts})
    translations = [each["text"] for each in reply.json()["translations"]]
    assert len(translations) == 5000
    assert all(f"{{n{number}}}" in text for number, text in enumerate(translations))


async def test_a_graph_of_a_million_edges_is_answered(client):
    generator = np.random.default_rng(0)
    x = np.eye(7, dtype=int)[generator.integers(7, size=100_000)].tolist()
    graph = {"x": x, "edge_index": generator.integers(100_000, size=(2, 1_000_000)).tolist()}
    reply = await client.post("/v1/graphs/classify", json={"model": "mutag", "graphs": [graph]})
    assert sum(reply.json()["predictions"][0]["probabilities"].values()) == pytest.approx(1)


@pytest.mark.parametrize(
    ("path", "content", "status", "limit"),
    [
        ("translate", b'{"text": %s}' % (b"[" * 2000 + b"]" * 2000), 400, "1,024 levels"),
        ("translate", b" " * (32 * 2**20 + 1), 413, "32 MiB"),
        ("images/sample", b" " * (2**20 + 1), 413, "1 MiB"),
        ("graphs/classify", b'{"graphs": [%s{}]}' % (b"{}," * 100_000), 413, "100,000"),
        ("graphs/nodes", b'{"nodes": [%s0]}' % (b"0," * 32_000_000), 413, "32,000,000 values"),
    ],
    ids=["nesting", "text", "options", "graphs", "values"],
)
async def test_a_refusal_names_its_limit(client, path, content, status, limit):
    reply = await client.post(f"/v1/{path}", content=content)
    assert reply.status_code == status and limit in reply.json()["detail"]


async def test_edges_are_limited(client, monkeypatch):
    monkeypatch.setattr("trine.graphs.parsing.MOST_EDGES", 2)
    graph = {"x": [[1, 0, 0, 0, 0, 0, 0]] * 2, "edge_index": [[0, 0, 1], [1, 1, 0]]}
    reply = await client.post("/v1/graphs/classify", json={"graphs": [graph]})
    assert reply.status_code == 413 and "3 edges" in reply.json()["detail"]


@pytest.mark.parametrize(
    ("limit", "value", "named"),
    [
        ("trine.runtime.queues.MOST_JOBS", 4, "queue of fashion-gan"),
        ("trine.api.gate.MOST_REQUESTS", 8, "8 requests"),
        ("trine.api.gate.MOST_HELD_BYTES", 200, "all bodies"),
    ],
)
async def test_overload_is_refused_and_what_was_admitted_is_answered(
    client, app, stalled, monkeypatch, limit, value, named
):
    monkeypatch.setattr(limit, value)
    sent = []
    while not any(each.done() for each in sent):
        sent.append(asyncio.create_task(client.post("/v1/images/sample", json=SAMPLE)))
        await asyncio.sleep(0.005)
    assert (await client.get("/health/live")).status_code == 200
    stalled.set()
    replies = await asyncio.gather(*sent)
    assert {each.status_code for each in replies} == {200, 503}
    refused = next(each for each in replies if each.status_code == 503)
    assert refused.headers["retry-after"] == "1" and named in refused.json()["detail"]
    assert (app.state.load.requests, app.state.load.body_bytes) == (0, 0)


async def test_a_request_past_its_deadline_is_dropped(client, app, stalled):
    body, headers = SAMPLE | {"count": 1000}, {"Request-Timeout": "0.05"}
    reply = await client.post("/v1/images/sample", json=body, headers=headers)
    assert reply.status_code == 504 and "0.05 s" in reply.json()["detail"]
    await asyncio.sleep(0)
    assert app.state.shelf.registry["fashion-gan"].queue.waiting == 0
    assert (await client.get("/v1/models", headers={"Request-Timeout": "soon"})).status_code == 422


@pytest.mark.parametrize(("fault", "status"), [(None, 504), (KeyError("secret words"), 500)])
async def test_a_stream_that_fails_ends_in_an_error_event(
    client, app, monkeypatch, caplog, fault, status
):
    async def run(*_):
        if fault:
            raise fault
        await asyncio.Event().wait()

    monkeypatch.setattr(WorkQueue, "run", run)
    monkeypatch.setattr(app.state.settings, "timeout", 0.5)
    reply = await client.post("/v1/translate", json=TEXT | {"stream": True})
    name, data = reply.text.strip().split("\n")
    assert (name, json.loads(data.removeprefix("data: "))["status"]) == ("event: error", status)
    assert "secret" not in reply.text + str([vars(record) for record in caplog.records])
