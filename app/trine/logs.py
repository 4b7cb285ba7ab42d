"""The server's log: a line of JSON for each event, or plain text on a terminal."""

import logging
import os
import threading
import time
import traceback
from collections import deque
from datetime import UTC, datetime
from typing import Any

from pydantic_core import to_json

FIELDS = ("request_id", "method", "route", "status", "model", "key", "ms", "trace")
STDERR = 2
MOST_WAITING = 20_000  # lines
GATHER_SECONDS = 0.05

type Entry = tuple[float, str, str, dict[str, Any]]  # the time, level, message and fields


def trace_of(error: BaseException) -> str:
    """With no message but ONNX Runtime's, since any other may quote a user's text."""
    kind = type(error)
    message = f": {error}" if kind.__module__.startswith("onnxruntime") else ""
    return "".join(traceback.format_tb(error.__traceback__)) + kind.__name__ + message


def as_line(entry: Entry, *, structured: bool) -> bytes:
    created, level, message, given = entry
    fields = {name: value for name, value in given.items() if value}
    if not structured:
        return " ".join([message, *(f"{k}={v}" for k, v in fields.items())]).encode() + b"\n"
    moment = datetime.fromtimestamp(created, UTC)
    return to_json({"time": moment, "level": level, "message": message} | fields) + b"\n"


class BackgroundHandler(logging.Handler):
    """Writes on its own thread, so that a stalled reader costs old lines and never a request."""

    def __init__(self) -> None:
        super().__init__()
        self._waiting = deque[Entry](maxlen=MOST_WAITING)
        self._woken, self._writing = threading.Event(), threading.Lock()
        self._structured = not os.isatty(STDERR)
        threading.Thread(target=self._keep_writing, name="log", daemon=True).start()

    def emit(self, record: logging.LogRecord) -> None:
        fields = {name: getattr(record, name, None) for name in FIELDS}
        if record.exc_info and record.exc_info[1]:
            fields["trace"] = trace_of(record.exc_info[1])
        message = record.getMessage().encode(errors="backslashreplace").decode()
        self.add((record.created, record.levelname, message, fields))

    def add(self, entry: Entry) -> None:
        self._waiting.append(entry)
        if not self._woken.is_set():
            self._woken.set()

    def flush(self) -> None:
        self._woken.set()
        give_up = time.monotonic() + 1
        while (self._waiting or self._writing.locked()) and time.monotonic() < give_up:
            time.sleep(0.01)

    def _keep_writing(self) -> None:
        with open(STDERR, "wb", closefd=False) as stream:
            while self._woken.wait():
                time.sleep(GATHER_SECONDS)
                self._woken.clear()
                with self._writing:
                    entries = [self._waiting.popleft() for _ in range(len(self._waiting))]
                    stream.writelines(as_line(x, structured=self._structured) for x in entries)
                    stream.flush()


def note_request(log: logging.Logger, fields: dict[str, Any]) -> None:
    """A `LogRecord` is a tenth of a small request's cost, so the server's handler gets none."""
    level = logging.ERROR if fields["trace"] else logging.INFO
    match logging.root.handlers:
        case [BackgroundHandler() as handler]:
            handler.add((time.time(), logging.getLevelName(level), "request", fields))
        case _:
            log.log(level, "request", extra=fields)


def install() -> BackgroundHandler:
    handler = BackgroundHandler()
    logging.root.handlers = [handler]
    logging.captureWarnings(True)
    for name in ("trine", "uvicorn"):
        logging.getLogger(name).handlers = []
        logging.getLogger(name).setLevel(logging.INFO)
    return handler
