"""Trine serves neural models for text, graphs and images from ONNX Runtime."""

import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from trine.client import AsyncClient, Client

__all__ = ["AsyncClient", "Client"]

# ONNX Runtime reads this once, when it is imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"


def __getattr__(name: str) -> Any:
    """The clients load when they are first named, so that `trine --help` is quick."""
    if name not in __all__:
        raise AttributeError(f"module 'trine' has no attribute {name!r}")
    import trine.client

    return getattr(trine.client, name)
