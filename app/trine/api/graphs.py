"""The graph routes."""

from itertools import islice

from fastapi import Request

from trine.api.routing import model_router, registry_of
from trine.graphs.depiction import Depiction, DepictRequest, depict
from trine.graphs.embeddings.requests import Embeds
from trine.graphs.embeddings.schemas import EmbedReply, EmbedRequest
from trine.graphs.generation.model import GraphGenerator
from trine.graphs.generation.schemas import GenerateGraphsReply, GenerateGraphsRequest
from trine.graphs.links.model import LinkModel
from trine.graphs.links.schemas import LinksReply, LinksRequest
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
from trine.runtime.offload import offload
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


@router.post("/graphs/links")
async def links(body: LinksRequest, request: Request) -> LinksReply:
    """Score pairs of nodes, or find a node's likeliest new neighbours."""
    named = list(islice(body.named, 1000))
    model = registry_of(request).select(LinkModel, body.model, lambda x: x.suits(body.graph, named))
    return await model.links(body)


@router.post("/graphs/embed")
async def embed(body: EmbedRequest, request: Request) -> EmbedReply:
    """Give nodes or graphs their vectors, and on request their nearest others and clusters."""
    model = registry_of(request).select(Embeds, body.model, lambda each: each.can_embed(body))  # type: ignore[type-abstract]
    return await model.embed(body)


@router.post("/graphs/generate")
async def generate_graphs(body: GenerateGraphsRequest, request: Request) -> GenerateGraphsReply:
    """Draw new graphs."""
    return await registry_of(request).select(GraphGenerator, body.model).generate(body)


@router.post("/graphs/depict")
async def depict_molecule(body: DepictRequest, request: Request) -> Depiction:
    """Lay a molecule out for drawing. It needs no model."""
    return await offload(lambda: depict(body.smiles), inline=False)
