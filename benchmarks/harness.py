"""Starts servers on loopback, and times contenders in turns."""

import asyncio
import json
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx
import psutil

JSON = {"Content-Type": "application/json"}


@dataclass(frozen=True)
class Server:
    port: int
    process: psutil.Process
    client: httpx.Client

    def post(self, path: str, body: Any) -> Any:
        content = body if isinstance(body, bytes) else json.dumps(body)
        return self.client.post(path, content=content, headers=JSON).raise_for_status().json()

    def flood(self, path: str, bodies: list[Any], clients: int = 32) -> None:
        """Send every body once. On raw sockets, since httpx would cost more than the servers."""
        head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
        waiting = (json.dumps(body) for body in bodies)

        async def client() -> None:
            reader, writer = await asyncio.open_connection("127.0.0.1", self.port)
            for body in waiting:
                writer.write(f"{head}Content-Length: {len(body)}\r\n\r\n{body}".encode())
                reply = (await reader.readuntil(b"\r\n\r\n")).lower()
                if not reply.startswith(b"http/1.1 200"):
                    raise RuntimeError(reply.decode())
                await reader.readexactly(int(reply.split(b"content-length:")[1].split()[0]))
            writer.close()

        async def crowd() -> None:
            await asyncio.wait_for(asyncio.gather(*(client() for _ in range(clients))), 600)

        asyncio.run(crowd())


@contextmanager
def serving(module: str, *arguments: object, ready: str) -> Iterator[Server]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", module, *map(str, arguments), "--port", str(port)]
    with (
        tempfile.TemporaryFile("w+") as log,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=1800, trust_env=False) as client,
    ):
        process = psutil.Popen(command, stdout=log, stderr=subprocess.STDOUT)
        try:
            while not _answers(client, ready):
                if process.poll() is not None:
                    log.seek(0)
                    raise RuntimeError(f"{module} did not start:\n{log.read()}")
                time.sleep(0.1)
            yield Server(port, process, client)
        finally:
            with suppress(psutil.NoSuchProcess):
                for each in (*process.children(recursive=True), process):
                    each.kill()
            process.wait()


def find(folder: Path, name: str) -> Path:
    """The file may be compressed."""
    if (found := min(folder.rglob(f"{name}*"), default=None)) is None:
        sys.exit(f"{folder} holds no {name}")
    return found


def trine(models: Path, *options: str) -> Any:
    return serving(
        "trine", "serve", "--models", models, "--device", "cpu", *options, ready="/health/ready"
    )


def _answers(client: httpx.Client, path: str) -> bool:
    try:
        return client.get(path).is_success
    except httpx.TransportError:
        return False


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def fastest(times: dict[Any, float]) -> Hashable:
    print(
        "  sweep:", ", ".join(f"{key}: {value:.2f} s" for key, value in times.items()), flush=True
    )
    return min(times, key=times.__getitem__)


def race(
    work: str,
    ours: Callable[[], object],
    peer: str,
    theirs: Callable[[], object],
    *,
    items: int,
    rounds: int,
) -> list[Any]:
    """The two take turns, so that a slow spell of the machine falls on both. Returns outputs."""
    outputs: list[Any] = []
    sides = (lambda: outputs.append(ours()), lambda: outputs.append(theirs()))
    report(work, peer, [(seconds(sides[0]), seconds(sides[1])) for _ in range(rounds)], items)
    return outputs[-2:]


def report(work: str, peer: str, times: list[tuple[float, float]], items: int) -> None:
    ours, theirs = (statistics.median(side) / items for side in zip(*times, strict=True))
    ratios = sorted(their / our for our, their in times)
    print(
        f"{work}\n  Trine: {1000 * ours:.2f} ms each, {1 / ours:.1f}/s"
        f"\n  {peer}: {1000 * theirs:.2f} ms each, {1 / theirs:.2f}/s"
        f"\n  {statistics.median(ratios):.2f}× (from {ratios[0]:.2f} to {ratios[-1]:.2f} "
        f"in {len(times)} rounds)",
        flush=True,
    )
