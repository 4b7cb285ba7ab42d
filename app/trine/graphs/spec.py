"""What a graph bundle says about itself, and the files that it holds."""

from pydantic import BaseModel

from trine.graphs.features import Features

NETWORK = "network.onnx"
STORED_GRAPH = "graph.npz"


class GraphSpec(BaseModel):
    layer: str
    labels: list[str]
    features: Features
