"""A typed client. It loads neither ONNX Runtime nor the server."""

from trine.client.clients import AsyncClient, Client

__all__ = ["AsyncClient", "Client"]
