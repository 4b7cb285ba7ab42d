"""Runs the app on uvicorn."""

import gc
import signal
import sys
from contextlib import suppress

import uvicorn

from trine import logs
from trine.api.app import create_app
from trine.api.protocol import Protocol
from trine.runtime.offload import switch_often
from trine.settings import Settings

KEEP_ALIVE_SECONDS = 75  # above a load balancer's usual 60, so that it never reuses a closed line
# uvloop accepts one connection on each listener in each of its turns. Under load turns are long,
# and with one listener, new connections would wait unseen until they time out.
LISTENERS = 1 if sys.platform == "win32" else 16


def serve(settings: Settings) -> None:
    """On SIGTERM, take no more connections, answer what has come, and exit with status 0."""
    handler = logs.install()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # uvicorn calls it once it has drained
    switch_often()
    try:
        config = uvicorn.Config(
            create_app(settings, translators_first=True),
            host=settings.host,
            port=settings.port,
            http=Protocol,
            ws="none",
            access_log=False,
            log_config=None,
            timeout_keep_alive=KEEP_ALIVE_SECONDS,
        )
        gc.freeze()  # so that no collection walks the libraries' objects
        # Young objects are collected in small lots, and all objects seldom, to keep pauses short.
        gc.set_threshold(5000, 1, 50)
        (listener := config.bind_socket()).listen(config.backlog)
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener, *(listener.dup() for _ in range(LISTENERS - 1))])
    finally:
        handler.flush()
