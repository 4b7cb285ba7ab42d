"""A mixed load at twice the server's capacity, with hang-ups, bad input and model swaps."""

import asyncio
import base64
import gc
import io
import json
import random
import shutil
import sys
import time
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.harness import Server, trine
from benchmarks.served import cora_body
from benchmarks.translation import news
from trine.runtime.bundle import BUNDLED

DEADLINE = 10  # seconds, as a caller with a user waiting would set
SWAP_SECONDS = 15
VERSIONS = "fashion-gan", "fashion-pixelrnn"


@dataclass
class Case:
    path: str
    content: bytes
    answers: list = field(default_factory=list)  # each (status, reply) that is right


def cases(data: Path) -> list[tuple[float, list[Case]]]:
    """Each kind of request, with its share."""
    sentences = news(data)[0][::30]

    def some(path: str, bodies) -> list[Case]:
        return [Case(f"/v1/{path}", json.dumps(body).encode()) for body in bodies]

    def translations(model: str) -> list[Case]:
        way = {"model": model, "source": "en", "target": "de"}
        return some("translate", (way | {"text": text} for text in sentences))

    def samples(model: str, count: int = 1) -> list[Case]:
        return some(
            "images/sample", ({"model": model, "seed": x, "count": count} for x in range(8))
        )

    molecules = ({"graphs": [{"smiles": "C" * size + "c1ccccc1O"}]} for size in range(20))
    bad = some("translate", [{"text": 3}]) + some(
        "graphs/classify", [{"graphs": [{"smiles": "("}]}]
    )
    return [
        (20, translations("t5-small")),
        (15, translations("everyday-en-de")),
        (10, some("text/generate", ({"seed": seed} for seed in range(20)))),
        (15, some("graphs/classify", molecules)),
        (10, some("graphs/nodes", ({"model": "cora", "nodes": [x]} for x in range(20)))),
        (0.1, [Case("/v1/graphs/nodes", cora_body())]),
        (15, samples("fashion-gan", 4)),
        (2, samples("fashion-pixelcnn")),
        (3, samples("swapped")),
        (10, [*bad, Case("/v1/graphs/nodes", b'{"cut": [')]),
    ]


def alike(found, expected, name: str = "") -> bool:
    if isinstance(expected, dict):
        return found.keys() == expected.keys() and all(
            alike(found[x], expected[x], x) for x in found
        )
    if isinstance(expected, list):
        return len(found) == len(expected) and all(map(alike, found, expected, strict=True))
    if name == "png" and found != expected:
        a, b = (
            np.array(Image.open(io.BytesIO(base64.b64decode(x))), int) for x in (found, expected)
        )
        return np.abs(a - b).max() <= 1
    if isinstance(expected, float):  # a lone sentence's confidence comes from a rougher pass
        return name == "confidence" or abs(found - expected) < 1e-4
    return found == expected


async def outcome(port: int, case: Case, *, hang_up: bool = False) -> str:
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    head = f"POST {case.path} HTTP/1.1\r\nHost: localhost\r\nRequest-Timeout: {DEADLINE}\r\n"
    try:
        writer.writelines(
            [f"{head}Content-Length: {len(case.content)}\r\n\r\n".encode(), case.content]
        )
        if hang_up:
            await asyncio.sleep(0.05)
            return "hung up"
        head = (await reader.readuntil(b"\r\n\r\n")).lower()
        body = await reader.readexactly(int(head.split(b"content-length:")[1].split()[0]))
    except (OSError, EOFError) as error:
        return f"WRONG: {type(error).__name__}"
    finally:
        writer.close()
    status, reply = int(head.split()[1]), json.loads(body)
    if status == 504 or (status == 503 and b"retry-after" in head):
        return f"refused with {reply['status']}"
    right = any(status == code and alike(reply, answer) for code, answer in case.answers)
    return f"right {status}" if right else f"WRONG: {status} from {case.path}"


@asynccontextmanager
async def probed(port: int) -> AsyncIterator[list[float]]:
    """The seconds that each liveness probe took, from the start of the block to its end."""
    command = sys.executable, "-m", "benchmarks.liveness", str(port)
    probe = await asyncio.create_subprocess_exec(*command, stdout=asyncio.subprocess.PIPE)
    await probe.stdout.readline()
    lines, times = asyncio.create_task(probe.stdout.read()), []
    try:
        yield times
    finally:
        probe.kill()  # raises if a probe has failed
    times += map(float, (await lines).split())
    await probe.wait()


def swap(models: Path, version: str) -> None:
    shutil.rmtree(models / "swapped", ignore_errors=True)
    shutil.copytree(BUNDLED / version, models / "swapped")


def learn_answers(server: Server, some: list[Case]) -> None:
    for case in some:
        reply = server.client.post(case.path, content=case.content)
        case.answers.append((reply.status_code, reply.json()))


async def run(server: Server, mix: list, models: Path, seconds: float) -> None:
    generator, (shares, kinds) = random.Random(0), zip(*mix, strict=True)
    counts, memory, loop = Counter(), [], asyncio.get_running_loop()

    async def send(*, may_hang_up: bool) -> None:
        case = generator.choice(generator.choices(kinds, shares)[0])
        hang_up = may_hang_up and generator.random() < 0.05
        counts[await outcome(server.port, case, hang_up=hang_up)] += 1

    async def keep_sending() -> None:
        while True:
            await send(may_hang_up=False)

    async def swap_and_weigh() -> None:
        while True:
            await asyncio.to_thread(swap, models, VERSIONS[len(memory) // SWAP_SECONDS % 2])
            for _ in range(SWAP_SECONDS):
                await asyncio.sleep(1)
                memory.append(server.process.memory_info().rss / 1e6)

    with suppress(TimeoutError):
        await asyncio.wait_for(asyncio.gather(*(keep_sending() for _ in range(64))), 20)
    capacity = counts.total() / 20
    print(f"Capacity with 64 clients: {capacity:.0f} requests/s, {dict(counts)}", flush=True)
    counts.clear()
    async with probed(server.port) as times:
        swapping, due = asyncio.create_task(swap_and_weigh()), loop.time()
        async with asyncio.TaskGroup() as group:
            for _ in range(int(2 * capacity * seconds)):
                due += generator.expovariate(2 * capacity)
                await asyncio.sleep(due - loop.time())
                group.create_task(send(may_hang_up=True))
        swapping.cancel()
    median, usual, worst = 1000 * np.quantile(times, [0.5, 0.99, 1])
    print(f"At twice that for {seconds / 60:g} minutes: {dict(counts)}")
    print(f"Liveness: median {median:.0f} ms, 99th percentile {usual:.0f}, worst {worst:.0f}")
    print("Most MB in each tenth:", *(f"{max(x):.0f}" for x in np.array_split(memory, 10)))


def soak(data: Path, models: Path, minutes: float = 20) -> None:
    mix = cases(data)
    swap(models, VERSIONS[0])
    with trine(models) as server:
        everything = [case for _, kind in mix for case in kind]
        learn_answers(server, everything)
        swap(models, VERSIONS[1])
        began = time.monotonic()
        while server.client.get("/v1/models/swapped").json()["spec"]["network"] == "gan":
            time.sleep(0.05)
        print(f"A replaced model served after {time.monotonic() - began:.1f} s")
        learn_answers(server, [case for case in everything if b"swapped" in case.content])
        gc.freeze()  # a full collection here would pause the load, and then send it in a burst
        asyncio.run(run(server, mix, models, 60 * minutes))
    shutil.rmtree(models / "swapped")
