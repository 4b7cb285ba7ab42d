"""What a graph bundle says about itself, and the files that it holds."""

from pydantic import BaseModel

from trine.graphs.features import Features

NETWORK = "network.onnx"
PAIRS = "pairs.onnx"
STORED_GRAPH = "graph.npz"


class Weight(BaseModel):
    column: str  # of the edges
    typical: float  # weights are divided by this, so that a node's own entry of 1 is comparable


class GraphSpec(BaseModel):
    layer: str  # an ensemble's are joined by +
    target: str | None = None
    labels: list[str]  # empty for a numeric target
    features: Features
    edge_features: Features | None = None
    graph_features: Features | None = None
    known_targets: Features | None = None  # nodes without features hear their neighbours' targets
    signature_width: int = 0  # of a link model whose nodes have no features
    weight: Weight | None = None
    directed: bool = False
    molecules: bool = False  # the features are those of `molecules.py`
    reach: int | None = None  # the hops that a node's answer depends on; None is the whole graph

    @property
    def node_width(self) -> int:
        known = self.known_targets.width if self.known_targets else 0
        return self.signature_width or self.features.width + known

    @property
    def edge_width(self) -> int:
        if self.edge_features:
            return self.edge_features.width + 2
        return 2 if self.directed else 0

    @property
    def graph_width(self) -> int:
        return self.graph_features.width if self.graph_features else 0
