"""The server's resident memory with every model loaded. Linux only."""

import tempfile
from pathlib import Path

from benchmarks.harness import Server, trine
from benchmarks.served import cora_body
from benchmarks.translation import news, over_http


def resident(server: Server) -> str:
    return "{:.0f} MB, peak {:.0f} MB".format(*server.memory())


def memory(data: Path) -> None:
    sources, _ = news(data)
    with tempfile.TemporaryDirectory() as models, trine(Path(models)) as server:
        print(f"Memory when ready, after the first pull: {resident(server)}")
        over_http(server, sources[:1000])
        over_http(server, sources[:100], beams=4)
        server.post(
            "/v1/translate",
            {"model": "everyday-en-de", "text": sources, "source": "en", "target": "de"},
        )
        server.post("/v1/graphs/nodes", cora_body())
        for model in ("fashion-gan", "fashion-pixelcnn"):
            server.post("/v1/images/sample", {"model": model, "count": 64})
        print(f"Memory after large requests to each family: {resident(server)}", flush=True)
