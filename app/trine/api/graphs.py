"""The graph routes."""

from fastapi import Request

from trine.api.routing import model_router, registry_of
from trine.graphs.classifiers import GraphClassifier, NodeClassifier
from trine.graphs.schemas import ClassifyReply, ClassifyRequest, NodesReply, NodesRequest

router = model_router("graphs")


@router.post("/graphs/classify")
async def classify_graphs(body: ClassifyRequest, request: Request) -> ClassifyReply:
    """Give each graph a class."""
    model = registry_of(request).select(GraphClassifier, body.model, lambda each: each.fits(body))
    return await model.classify(body)


@router.post("/graphs/nodes")
async def classify_nodes(body: NodesRequest, request: Request) -> NodesReply:
    """Give nodes a class, in the model's stored graph or in a posted one."""
    model = registry_of(request).select(NodeClassifier, body.model, lambda each: each.fits(body))
    return await model.classify(body)
