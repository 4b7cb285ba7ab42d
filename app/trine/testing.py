"""The app in your own process, for your own tests."""

import asyncio
import tempfile
import threading
from typing import Any

import httpx
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource

from trine.api.app import create_app
from trine.settings import Settings

URL = "http://trine.test"


class _GivenSettings(Settings):
    """A developer's `TRINE_*` variables must not change what a test sees."""

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        *_: Any,
        **__: Any,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return (init_settings,)


class Transport(httpx.BaseTransport):
    """For `httpx.Client` or `trine.Client`. Closing the client closes the models.

    `options` are those of `trine serve`. By default it serves only the bundled models, offline.
    """

    def __init__(self, **options: Any) -> None:
        self._no_models = tempfile.TemporaryDirectory()
        defaults: dict[str, Any] = {"models": self._no_models.name, "offline": True}
        self._app = create_app(_GivenSettings(**defaults | options))
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        async def exchange() -> httpx.Response:
            reply = await httpx.ASGITransport(self._app).handle_async_request(request)
            content = await reply.aread()
            return httpx.Response(reply.status_code, headers=reply.headers, content=content)

        request.read()
        return asyncio.run_coroutine_threadsafe(exchange(), self._loop).result()

    def close(self) -> None:
        self._app.state.shelf.close()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
        self._no_models.cleanup()


def http_client(**options: Any) -> httpx.Client:
    return httpx.Client(base_url=URL, transport=Transport(**options))
