"""Starts servers on loopback, and times contenders in turns."""

import asyncio
import json
import re
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx
import psutil
import uvloop

from benchmarks.results import Result, report
from trine.runtime.cpus import usable_cpus

CPUS = usable_cpus()
JSON = {"Content-Type": "application/json"}


@dataclass(frozen=True)
class Server:
    port: int
    process: psutil.Process
    client: httpx.Client

    def post(self, path: str, body: Any) -> Any:
        content = body if isinstance(body, bytes) else json.dumps(body)
        return self.client.post(path, content=content, headers=JSON).raise_for_status().json()

    def flood(self, path: str, bodies: list[bytes], clients: int = 32) -> list[float]:
        """Send every body once, and return the seconds that each took.

        On raw sockets, since httpx would cost more than the servers.
        """
        head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
        waiting, times = iter(bodies), []

        async def client() -> None:
            reader, writer = await asyncio.open_connection("127.0.0.1", self.port)
            for body in waiting:
                began = time.perf_counter()
                writer.write(f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body)
                reply = (await reader.readuntil(b"\r\n\r\n")).lower()
                if not reply.startswith(b"http/1.1 200"):
                    raise RuntimeError(reply.decode())
                await reader.readexactly(int(reply.split(b"content-length:")[1].split()[0]))
                times.append(time.perf_counter() - began)
            writer.close()

        async def crowd() -> None:
            await asyncio.wait_for(asyncio.gather(*(client() for _ in range(clients))), 600)

        uvloop.run(crowd())
        return times

    def memory(self) -> tuple[float, float]:
        """Resident MB, now and at the peak."""
        return resident(self.process.pid)


def resident(process: int | str = "self") -> tuple[float, float]:
    """MB, now and at the peak. A process that has ended has none."""
    status = Path(f"/proc/{process}/status").read_text()
    found = (re.search(rf"{key}:\s+(\d+)", status) for key in ("VmRSS", "VmHWM"))
    now, peak = (int(each[1]) if each else 0 for each in found)
    return now * 1024 / 1e6, peak * 1024 / 1e6


def encoded(bodies: Iterable[Any]) -> list[bytes]:
    return [json.dumps(body).encode() for body in bodies]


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
                time.sleep(0.02)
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


def trine(models: Path, *options: str, ready: str = "/health/ready") -> Any:
    return serving("trine", "serve", "--models", models, "--device", "cpu", *options, ready=ready)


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
    rounds: int,
    items: int = 1,
    unit: str = "ms",
    target: float | None = None,
) -> list[Any]:
    """The two take turns, so that a slow spell of the machine falls on both. Returns outputs."""
    outputs: list[Any] = []
    sides = (lambda: outputs.append(ours()), lambda: outputs.append(theirs()))
    costs = [tuple(seconds(side) / items for side in sides) for _ in range(rounds)]
    report(Result(work, peer, costs, unit, target))
    return outputs[-2:]
