"""Keys, logs, metrics and shutting down, on a real server."""

import re
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.servers import eventually, serving
from trine.api.access import Holder
from trine.errors import RateLimited

TEXT = {"text": "Hello.", "source": "en", "target": "de"}
KEY = {"Authorization": "Bearer sesame"}
OPEN = {"/health", "/health/live", "/health/ready", "/v2/health/live", "/v2/health/ready"}


def samples(server):
    families = text_string_to_metric_families(server.client.get("/metrics", headers=KEY).text)
    return [sample for family in families for sample in family.samples]


def total(server, name, **labels):
    return sum(
        x.value for x in samples(server) if x.name == name and labels.items() <= x.labels.items()
    )


def test_every_route_but_health_and_static_pages_needs_a_key(keyed_server):
    client = keyed_server.client
    for pattern, methods in client.get("/openapi.json").json()["paths"].items():
        for method in methods:
            path = pattern.format(name="cora")
            reply = client.request(method, path, headers={"Authorization": "Bearer sesam"})
            expected = {200} if path in {*OPEN, "/languages"} else {401, 403}
            assert reply.status_code in expected, path
    assert client.get("/v1/models").headers["www-authenticate"] == "Bearer"
    assert client.get("/v1/models", headers=KEY).status_code == 200
    assert {client.get(path).status_code for path in ("/", "/docs", "/playground/api.js")} == {200}


def test_each_key_has_its_own_rate_limit(keyed_server):
    limited = {"Authorization": "Bearer twice"}
    replies = [keyed_server.client.get("/v1/models", headers=limited) for _ in range(3)]
    assert [each.status_code for each in replies] == [200, 200, 429]
    assert 0 < int(replies[-1].headers["retry-after"]) <= 30
    assert keyed_server.client.get("/v1/models", headers=KEY).status_code == 200


def test_a_key_earns_its_requests_back():
    holder = Holder("key", per_minute=6, at=0)
    for _ in range(6):
        holder.charge(now=0)
    with pytest.raises(RateLimited) as refusal:
        holder.charge(now=1.5)
    assert refusal.value.retry_after == 9
    holder.charge(now=10.01)


def test_cors_is_off_unless_it_is_configured(open_server, keyed_server):
    def allowed(server, origin):
        headers = {"Origin": origin, "Access-Control-Request-Method": "POST"}
        reply = server.client.options("/v1/translate", headers=headers)
        return reply.headers.get("access-control-allow-origin")

    assert allowed(open_server, "https://app.test") is None
    assert allowed(keyed_server, "https://app.test") == "https://app.test"
    assert allowed(keyed_server, "https://other.test") is None


def test_the_log_has_ids_and_never_a_users_text(keyed_server):
    client = keyed_server.client
    client.post("/v1/graphs/classify", json={"graphs": [{"smiles": "zebra("}]}, headers=KEY)
    client.post("/translate?q=zebra&source=en&target=de&api_key=sesame")
    for path in ("/zebra", "/v1/models/zebra"):
        assert re.fullmatch(r"\w{16}", client.get(path, headers=KEY).headers["x-request-id"])
    headers = KEY | {"X-Request-Id": "last-one"}
    reply = client.post("/v1/translate", json=TEXT | {"text": "A zebra."}, headers=headers)
    assert reply.headers["x-request-id"] == "last-one"
    (line,) = eventually(lambda: [x for x in keyed_server.log() if "last-one" in x.values()])
    expected = {
        "route": "/v1/translate",
        "status": 200,
        "model": "everyday-en-de",
        "key": "default",
    }
    assert expected.items() <= line.items()
    assert not re.search("zebra|sesame", keyed_server.log_file.read_text())


def test_metrics_follow_each_model(keyed_server):
    names = "request_seconds_count queue_seconds_count batch_size_sum tokens_total".split()

    def counts():
        return [total(keyed_server, f"trine_{name}", model="everyday-en") for name in names]

    before = counts()
    reply = keyed_server.client.post("/v1/text/score", json={"text": "I am here."}, headers=KEY)
    tokens = reply.json()["scores"][0]["tokens"]
    eventually(
        lambda: [a - b for a, b in zip(counts(), before, strict=True)] == [1, 1, tokens, tokens]
    )


def test_work_is_dropped_when_clients_hang_up(keyed_server):
    body, port = b'{"model": "fashion-pixelcnn", "count": 50}', keyed_server.client.base_url.port
    head = b"POST /v1/images/sample HTTP/1.1\r\nHost: t\r\nAuthorization: Bearer sesame\r\n"
    model = {"model": "fashion-pixelcnn"}
    before = total(keyed_server, "trine_batch_size_sum", **model)
    with ExitStack() as lines:
        for _ in range(50):
            line = lines.enter_context(socket.create_connection(("127.0.0.1", port)))
            line.sendall(head + b"Content-Length: %d\r\n\r\n" % len(body) + body)
        eventually(lambda: total(keyed_server, "trine_waiting_requests", **model) > 40)
    assert keyed_server.client.post("/v1/images/sample", json=model, headers=KEY).status_code == 200
    assert total(keyed_server, "trine_waiting_requests", **model) == 0
    assert total(keyed_server, "trine_batch_size_sum", **model) - before < 500


def test_sigterm_answers_what_has_come_and_exits(tmp_path):
    with serving(tmp_path) as server, ThreadPoolExecutor() as pool:
        body = {"model": "fashion-pixelcnn", "count": 100}
        reply = pool.submit(server.client.post, "/v1/images/sample", json=body)
        eventually(lambda: total(server, "trine_waiting_requests"))
        server.process.send_signal(signal.SIGTERM)
        assert len(reply.result().json()["images"]) == 100
        assert server.process.wait(60) == 0
        assert "Finished" in server.log()[-1]["message"]
