"""What every request passes: its id, its deadline, its models, and its line in the log."""

import asyncio
import logging
import random
import re
import time
from contextlib import suppress
from dataclasses import dataclass

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from trine.api import problems
from trine.api.pacing import Pacer
from trine.errors import DeadlineExceeded, InvalidInput, Overloaded, TrineError
from trine.logs import note_request, trace_of
from trine.runtime import metrics
from trine.runtime.visit import Visit, current_visit
from trine.settings import Settings
from trine.shelf import Shelf

log = logging.getLogger(__name__)

MOST_REQUESTS = 2048
MOST_HELD_BYTES = 320 * 2**20  # of all bodies: one of the largest, and room for the rest
SAFE_ID = re.compile(rb"[\w.:-]{1,64}")
METHODS = frozenset({"GET", "HEAD", "POST", "OPTIONS"})
WHILE_LOADING = {"/v1/translate", "/health/live", "/v2/health/live"}  # other paths wait


@dataclass
class Load:
    """What the server holds for requests in progress."""

    requests: int = 0
    body_bytes: int = 0

    def check(self, more_bytes: int = 0) -> None:
        if self.requests > MOST_REQUESTS:
            raise Overloaded(f"at the limit of {MOST_REQUESTS:,} requests; try again shortly")
        if self.body_bytes + more_bytes > MOST_HELD_BYTES:
            limit = f"{MOST_HELD_BYTES // 2**20} MiB for all bodies in progress"
            raise Overloaded(f"at the limit of {limit}; try again shortly")


class Reply:
    """Sends a request's reply, and remembers how far it got."""

    def __init__(self, send: Send, request_id: str) -> None:
        self._send, self._id = send, request_id.encode()
        self.status, self._streaming = 0, False

    async def send(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            self.status, headers = message["status"], message["headers"]
            self._streaming = any(value.startswith(b"text/event-stream") for _, value in headers)
            message["headers"] = [*headers, (b"x-request-id", self._id)]
        await self._send(message)

    async def fail(self, error: TrineError, scope: Scope, receive: Receive) -> None:
        if not self.status:
            await problems.refusal(scope, error)(scope, receive, self.send)
        elif self._streaming:  # the status line has been sent
            problem = problems.document(problems.status_of(error), str(error))
            self.status, last = problem.status, problems.event("error", problem).encode()
            with suppress(TimeoutError, OSError):  # its client may have stopped reading
                async with asyncio.timeout(1):
                    await self._send({"type": "http.response.body", "body": last})


class Gate:
    def __init__(self, app: ASGIApp, shelf: Shelf, settings: Settings, load: Load) -> None:
        self._app, self._shelf, self._settings, self._load = app, shelf, settings, load
        self._pacer = Pacer()
        metrics.IN_PROGRESS.set_function(lambda: load.requests)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        headers, began = dict(scope["headers"]), time.perf_counter()
        given = headers.get(b"x-request-id", b"")
        visit = Visit(given.decode() if SAFE_ID.fullmatch(given) else random.randbytes(8).hex())
        reply, token, trace = Reply(send, visit.id), current_visit.set(visit), None
        self._load.requests += 1
        try:
            await self._answer(scope, receive, reply, headers.get(b"request-timeout"))
        except TrineError as error:
            await reply.fail(error, scope, receive)
        except Exception as error:
            trace = trace_of(error)
            failure = TrineError(f"the server failed; its log has the cause, under {visit.id}")
            await reply.fail(failure, scope, receive)
        finally:
            self._load.requests -= 1
            self._load.body_bytes -= visit.body_bytes
            current_visit.reset(token)
            visit.queues.clear()  # timers keep copies of the context
            _record(scope, visit, reply.status, time.perf_counter() - began, trace)
        return None

    async def _answer(
        self, scope: Scope, receive: Receive, reply: Reply, wished: bytes | None
    ) -> None:
        seconds = self._settings.timeout
        if wished is not None:
            if not re.fullmatch(rb"\d{1,9}(\.\d+)?", wished):
                raise InvalidInput("the header Request-Timeout should be a number of seconds")
            seconds = min(seconds, float(wished))
        try:
            async with asyncio.timeout(seconds):
                while not self._shelf.complete and scope["path"] not in WHILE_LOADING:
                    await asyncio.sleep(0.02)
                if scope["method"] == "POST":
                    await self._pacer.turn()
                with self._shelf.borrowed() as scope["trine.registry"]:
                    await self._app(scope, receive, reply.send)
        except TimeoutError:
            raise DeadlineExceeded(f"not answered within the deadline of {seconds:g} s") from None
        finally:
            scope.pop("trine.registry", None)  # an idle connection keeps its last scope


def _record(scope: Scope, visit: Visit, status: int, seconds: float, trace: str | None) -> None:
    """The route's pattern stands for the path, which could hold a user's text."""
    route = getattr(scope.get("route"), "path", "other")
    metrics.request_seconds(visit.model, route, status).observe(seconds)
    if status == 200 and ("health" in route or route == "/metrics"):
        return
    fields = {
        "request_id": visit.id,
        "method": scope["method"] if scope["method"] in METHODS else "other",
        "route": route,
        "status": status,
        "model": visit.model,
        "key": visit.key,
        "ms": round(1000 * seconds, 1),
        "trace": trace,
    }
    note_request(log, fields)
