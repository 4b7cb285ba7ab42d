"""The graph routes."""

from fastapi import Request

from trine.api.routing import model_router, registry_of
from trine.graphs.model import GraphModel
from trine.graphs.nodes import NodeModel
from trine.graphs.schemas import (
    ClassifyRequest,
    ExplainReply,
    ExplainRequest,
    NodesReply,
    NodesRequest,
)
from trine.graphs.whole_graphs import WholeGraphModel
from trine.runtime.predictions import ClassifyReply

router = model_router("graphs")


@router.post("/graphs/classify")
async def classify_graphs(body: ClassifyRequest, request: Request) -> ClassifyReply:
    """Give each graph a class, or a number."""
    model = registry_of(request).select(WholeGraphModel, body.model, lambda each: each.fits(body))
    return await model.classify(body)


@router.post("/graphs/nodes")
async def classify_nodes(body: NodesRequest, request: Request) -> NodesReply:
    """Give nodes a class or a number, in the model's stored graph or in a posted one."""
    model = registry_of(request).select(NodeModel, body.model, lambda each: each.fits(body))
    return await model.classify(body)


@router.post("/graphs/explain")
async def explain(body: ExplainRequest, request: Request) -> ExplainReply:
    """Name the neighbours of a node, or the nodes of a graph, that its prediction rests on."""
    model = registry_of(request).select(GraphModel, body.model, lambda each: each.can_explain(body))  # type: ignore[type-abstract]
    return await model.explain(body)
