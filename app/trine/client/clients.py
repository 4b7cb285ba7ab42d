"""The blocking and the async client. They differ only in how they wait."""

import asyncio
import os
import time
from collections.abc import Callable, Coroutine
from functools import wraps
from typing import Any, Self, overload

import httpx

from trine.client import routes
from trine.client.calls import Call

URL = "http://127.0.0.1:8000"
TIMEOUT = httpx.Timeout(3600, connect=5)  # as long as the server's own deadline


class _method[**Arguments, Result]:
    """A route as a method, which an async client's caller awaits."""

    def __init__(self, route: Callable[Arguments, Call[Result]]) -> None:
        self._route = route

    @overload
    def __get__(self, client: Client, owner: type) -> Callable[Arguments, Result]: ...
    @overload
    def __get__(
        self, client: AsyncClient, owner: type
    ) -> Callable[Arguments, Coroutine[Any, Any, Result]]: ...
    def __get__(self, client: Any, owner: type) -> Any:
        return wraps(self._route)(lambda *args, **kw: client.send(self._route(*args, **kw)))


class _Routes[Http: (httpx.Client, httpx.AsyncClient)]:
    _kind: type[Http]

    def __init__(
        self, url: str = URL, api_key: str | None = None, *, retries: int = 5, **options: Any
    ) -> None:
        """The key defaults to `TRINE_API_KEY`. `options` are httpx's, such as `timeout`.

        A busy server is asked again up to `retries` times, after the wait that it names.
        """
        self.http: Http = self._kind(base_url=url, **{"timeout": TIMEOUT, **options})
        self.retries = retries
        if key := api_key or os.environ.get("TRINE_API_KEY"):
            self.http.headers["Authorization"] = f"Bearer {key}"

    models = _method(routes.models)
    model = _method(routes.model)
    translate = _method(routes.translate)
    generate_text = _method(routes.generate_text)
    score_text = _method(routes.score_text)
    classify_graphs = _method(routes.classify_graphs)
    classify_nodes = _method(routes.classify_nodes)
    explain = _method(routes.explain)
    links = _method(routes.links)
    embed = _method(routes.embed)
    generate_graphs = _method(routes.generate_graphs)
    sample = _method(routes.sample)
    complete = _method(routes.complete)
    score_images = _method(routes.score_images)
    classify_images = _method(routes.classify_images)


class Client(_Routes[httpx.Client]):
    _kind = httpx.Client

    def send[Result](self, call: Call[Result]) -> Result:
        exchange = call.exchange(self.retries)
        try:
            _, request = next(exchange)
            while True:
                wait, request = exchange.send(self.http.request(**request))
                time.sleep(wait)
        except StopIteration as end:
            return end.value  # type: ignore[no-any-return]

    def close(self) -> None:
        self.http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncClient(_Routes[httpx.AsyncClient]):
    _kind = httpx.AsyncClient

    async def send[Result](self, call: Call[Result]) -> Result:
        exchange = call.exchange(self.retries)
        try:
            _, request = next(exchange)
            while True:
                wait, request = exchange.send(await self.http.request(**request))
                await asyncio.sleep(wait)
        except StopIteration as end:
            return end.value  # type: ignore[no-any-return]

    async def aclose(self) -> None:
        await self.http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()
