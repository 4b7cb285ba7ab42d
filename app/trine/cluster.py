"""The same app on Ray Serve. `ray-serve.yaml` names `deployment`, and sizes it."""

import math

import ray
from fastapi import FastAPI
from ray import serve

from trine import logs
from trine.api.app import create_app
from trine.runtime.offload import switch_often
from trine.settings import Settings


def replica_app() -> FastAPI:
    """Ray counts a replica's CPUs and does not enforce them, so the threads follow that count."""
    settings, given = Settings(), ray.get_runtime_context().get_assigned_resources()
    settings.threads = settings.threads or max(1, math.floor(given.get("CPU", 1)))
    if settings.device == "auto":  # a replica with a share of a GPU must use it, and no other may
        settings.device = "cuda" if given.get("GPU") else "cpu"
    logs.install()
    switch_often()
    return create_app(settings)


deployment = serve.deployment(name="trine")(serve.ingress(replica_app)()).bind()
