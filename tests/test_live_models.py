"""Bundles that are added, replaced, damaged and removed while the server runs."""

import asyncio
import json
import shutil
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import httpx
import numpy as np
import onnx
import pytest

from tests.servers import eventually, serving
from trine.api.app import create_app
from trine.doctor.probes import probe
from trine.errors import UnknownModel
from trine.graphs.structure import Graph
from trine.runtime.bundle import BUNDLED, Bundle, seal
from trine.settings import Settings
from trine.shelf import Shelf

FORMATS = Path(__file__).parent / "formats"
OLD, NEW = FORMATS / "1/graph-classification", FORMATS / "2/node-classification"


@pytest.fixture
def shelf(tmp_path, monkeypatch):
    """With no bundled models."""
    monkeypatch.setattr("trine.catalog.BUNDLED", tmp_path / "bundled")
    monkeypatch.setattr("trine.shelf.GRACE_SECONDS", 0)
    shutil.copytree(OLD, tmp_path / "mine")
    with closing(Shelf(Settings(models=tmp_path, offline=True, device="cpu"))) as shelf:
        yield shelf


def replace(folder, source):
    shutil.rmtree(folder)
    shutil.copytree(source, folder)


def test_a_replaced_model_stays_open_for_its_requests_and_is_then_freed(shelf, tmp_path):
    with shelf.borrowed() as registry:
        expected = probe(old := registry["mine"])
        replace(tmp_path / "mine", NEW)
        shelf.refresh()
        assert shelf.registry["mine"].manifest.task == "node-classification"
        assert old.queue.working and (probe(old) == expected).all()
    queue, old = old.queue, weakref.ref(old)
    del registry
    shelf.refresh()
    assert queue.closed and old() is None


def test_a_model_reads_no_file_after_it_is_loaded(shelf, tmp_path):
    model = shelf.registry["mine"]
    shutil.rmtree(tmp_path / "mine")
    graph = Graph(np.eye(7, dtype=np.float32), np.array([[0], [1]]))
    assert model.network.vectors([graph])[0].size


def damaged(folder):
    (folder / "network.onnx").write_bytes(b"?")


def newer(folder):
    (folder / "manifest.json").write_text('{"format_version": 99}')


def half_copied(folder):
    (folder / "manifest.json").unlink()


def unlisted(folder):
    manifest = json.loads((folder / "manifest.json").read_text())
    (folder / "manifest.json").write_text(json.dumps(manifest | {"files": {}}))


def linked(folder):
    (folder / "network.onnx").symlink_to((folder / "network.onnx").rename(folder.parent / "out"))


def external(folder):
    model = onnx.load(folder / "network.onnx")
    tensor = model.graph.initializer[0]
    (folder.parent / "secret").write_bytes(tensor.raw_data)
    tensor.external_data.add(key="location", value="../secret")
    tensor.data_location = onnx.TensorProto.EXTERNAL
    tensor.ClearField("raw_data")
    (folder / "network.onnx").write_bytes(model.SerializeToString())
    seal(folder, Bundle.read(folder).manifest)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (damaged, "network.onnx is damaged"),
        (newer, "bundle format 99"),
        (half_copied, "cannot read manifest.json"),
        (unlisted, "network.onnx is not listed"),
        (linked, "a link to outside the bundle"),
        (external, "refers to another file"),
    ],
)
def test_a_bad_bundle_is_named_while_its_previous_version_serves(shelf, tmp_path, spoil, cause):
    previous = shelf.registry["mine"]
    spoil(tmp_path / "mine")
    shelf.refresh()
    assert shelf.registry["mine"] is previous and previous.queue.working
    assert cause in shelf.registry.faults["mine"]
    replace(tmp_path / "mine", OLD)
    shelf.refresh()
    assert shelf.registry["mine"] is not previous and not shelf.registry.faults


def test_a_bundled_model_returns_when_its_replacement_is_removed(shelf, tmp_path):
    shutil.copytree(NEW, tmp_path / "bundled/mine")
    shelf.refresh()
    assert shelf.registry["mine"].manifest.task == "graph-classification"
    shutil.rmtree(tmp_path / "mine")
    shelf.refresh()
    assert shelf.registry["mine"].manifest.task == "node-classification"
    shutil.rmtree(tmp_path / "bundled")
    shelf.refresh()
    with pytest.raises(UnknownModel):
        shelf.registry["mine"]


def test_no_request_fails_while_a_real_server_swaps_models(tmp_path):
    body, done = {"model": "mine", "seed": 1, "label": 0}, threading.Event()
    with serving(tmp_path) as server, ThreadPoolExecutor() as pool:

        def card():
            return server.client.get("/v1/models/mine").json()

        def traffic():
            replies = set()
            while not done.is_set():
                reply = server.client.post("/v1/images/sample", json=body)
                replies.add(reply.raise_for_status().text)
            return replies

        shutil.copytree(BUNDLED / "fashion-gan", tmp_path / "mine")
        eventually(lambda: "spec" in card())
        users = [pool.submit(traffic) for _ in range(3)]
        try:
            replace(tmp_path / "mine", BUNDLED / "fashion-pixelrnn")
            eventually(lambda: card()["spec"]["network"] == "pixelrnn")
            newer(tmp_path / "mine")
            eventually(lambda: "99" in str(server.client.get("/v1/models").json()["errors"]))
        finally:
            done.set()
        assert len(set().union(*(each.result() for each in users))) == 2
        shutil.rmtree(tmp_path / "mine")
        eventually(lambda: card().get("status") == 404)


@pytest.mark.anyio
async def test_translations_are_served_while_other_routes_wait_for_their_models(tmp_path):
    app = create_app(Settings(models=tmp_path, offline=True, device="cpu"), translators_first=True)
    async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://t") as client:
        waiting = [asyncio.create_task(client.get(x)) for x in ("/health/ready", "/v1/models/cora")]
        text = {"text": "Hello.", "source": "en", "target": "de"}
        assert (await client.post("/v1/translate", json=text)).is_success
        assert (await client.get("/health/live")).is_success
        assert not any(each.done() for each in waiting)
        app.state.shelf.watch()
        assert [(await each).status_code for each in waiting] == [200, 200]
    app.state.shelf.close()
