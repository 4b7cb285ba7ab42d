"""One exchange with the server, with no I/O, so that both clients share it."""

import random
from collections.abc import Callable, Generator, Mapping
from dataclasses import dataclass
from typing import Any

import httpx
from pydantic import BaseModel
from pydantic_core import to_json

from trine import errors
from trine.client.inputs import as_lists

ERRORS: dict[int, type[errors.TrineError]] = {
    400: errors.MalformedBody,
    401: errors.Unauthorized,
    404: errors.UnknownModel,
    413: errors.TooLarge,
    422: errors.InvalidInput,
    504: errors.DeadlineExceeded,
}
BUSY = {429: errors.RateLimited, 503: errors.Overloaded}
LONGEST_WAIT = 60  # seconds; asked to wait longer, the caller gets the error


@dataclass(frozen=True)
class Call[Result]:
    path: str
    read: Callable[[bytes], Result]
    body: Mapping[str, Any] | None = None  # a GET has none

    def exchange(
        self, retries: int
    ) -> Generator[tuple[float, dict[str, Any]], httpx.Response, Result]:
        """Yields how long to wait and what to send then, and is sent each response."""
        request: dict[str, Any] = {"method": "GET", "url": self.path}
        if self.body is not None:
            given = {name: value for name, value in self.body.items() if value is not None}
            content = to_json(given, fallback=as_lists)
            headers = {"Content-Type": "application/json"}
            request |= {"method": "POST", "content": content, "headers": headers}
        wait = 0.0
        while not (response := (yield wait, request)).is_success:
            error = error_of(response)
            if not isinstance(error, errors.Overloaded):
                raise error
            if (retries := retries - 1) < 0 or error.retry_after > LONGEST_WAIT:
                raise error
            wait = error.retry_after * random.uniform(
                1, 1.25
            )  # so that crowds do not return as one
        return self.read(response.content)


def posted[Reply: BaseModel](path: str, reply: type[Reply], **body: Any) -> Call[Reply]:
    return Call(f"/v1/{path}", reply.model_validate_json, body)


def error_of(response: httpx.Response) -> errors.TrineError:
    """A proxy's error is no problem document, and is named by its status."""
    status, detail = response.status_code, f"{response.status_code} {response.reason_phrase}"
    if response.headers.get("content-type") == "application/problem+json":
        detail = response.json()["detail"]
    elif status in (500, 502):  # the server behind it has died, and no route has side effects
        return errors.Overloaded(detail)
    if status in BUSY:
        wait = response.headers.get("retry-after", "")
        return BUSY[status](detail, int(wait) if wait.isdecimal() else 1)
    return ERRORS.get(status, errors.TrineError)(detail)
