"""Each route as a function from its arguments to a `Call`. Options left at None are not sent."""

import base64
import io
from collections.abc import Iterable, Mapping, Sequence
from typing import Any
from urllib.parse import quote

from PIL import Image

from trine.client.calls import Call, posted
from trine.client.inputs import AnyGraph, AnyImage, graph_body, image_file, node_id
from trine.graphs.embeddings.schemas import EmbedReply
from trine.graphs.generation.schemas import GenerateGraphsReply
from trine.graphs.links.schemas import LinksReply
from trine.graphs.schemas import ExplainReply, NodesReply
from trine.images.schemas import SampleReply, ScoreReply
from trine.runtime.predictions import ClassifyReply
from trine.runtime.schemas import ModelCard, ModelList
from trine.text.generation.schemas import GenerateReply, TextScoreReply
from trine.text.markup.reader import Format
from trine.text.schemas import TranslateReply

type Label = int | str | None


def models() -> Call[ModelList]:
    return Call("/v1/models", ModelList.model_validate_json)


def model(name: str) -> Call[ModelCard]:
    return Call(f"/v1/models/{quote(name, safe='')}", ModelCard.model_validate_json)


def translate(
    text: str | Sequence[str],
    source: str,
    target: str,
    *,
    beams: int | None = None,
    format: Format | None = None,
    glossary: Mapping[str, str] | None = None,
    model: str | None = None,
) -> Call[TranslateReply]:
    options = {"beams": beams, "format": format, "glossary": glossary, "model": model}
    return posted("translate", TranslateReply, text=text, source=source, target=target, **options)


def generate_text(
    prompt: str = "",
    *,
    seed: int | None = None,
    temperature: float | None = None,
    top_p: float | None = None,
    max_tokens: int | None = None,
    model: str | None = None,
) -> Call[GenerateReply]:
    options = {"temperature": temperature, "top_p": top_p, "max_tokens": max_tokens}
    return posted("text/generate", GenerateReply, prompt=prompt, seed=seed, model=model, **options)


def score_text(text: str | Sequence[str], *, model: str | None = None) -> Call[TextScoreReply]:
    return posted("text/score", TextScoreReply, text=text, model=model)


def classify_graphs(graphs: list[AnyGraph], *, model: str | None = None) -> Call[ClassifyReply]:
    return posted("graphs/classify", ClassifyReply, graphs=_bodies(graphs), model=model)


def classify_nodes(
    graph: AnyGraph = None,
    *,
    nodes: Iterable[Any] | None = None,
    add: Mapping[str, Any] | None = None,
    model: str | None = None,
) -> Call[NodesReply]:
    """Without a graph, in the model's stored one."""
    body = {"graph": graph_body(graph), "nodes": _ids(nodes), "add": add, "model": model}
    return posted("graphs/nodes", NodesReply, **body)


def explain(
    graph: AnyGraph = None,
    *,
    node: Any = None,
    add: Mapping[str, Any] | None = None,
    top: int | None = None,
    model: str | None = None,
) -> Call[ExplainReply]:
    body = {"graph": graph_body(graph), "node": _id(node), "add": add, "top": top}
    return posted("graphs/explain", ExplainReply, model=model, **body)


def links(
    graph: AnyGraph = None,
    *,
    pairs: Iterable[Iterable[Any]] | None = None,
    node: Any = None,
    top: int | None = None,
    model: str | None = None,
) -> Call[LinksReply]:
    named = None if pairs is None else [_ids(pair) for pair in pairs]
    body = {"graph": graph_body(graph), "pairs": named, "node": _id(node), "top": top}
    return posted("graphs/links", LinksReply, model=model, **body)


def embed(
    graph: AnyGraph = None,
    *,
    graphs: list[AnyGraph] | None = None,
    nodes: Iterable[Any] | None = None,
    nearest: int | None = None,
    clusters: int | None = None,
    vectors: bool | None = None,
    model: str | None = None,
) -> Call[EmbedReply]:
    given = {"graph": graph_body(graph), "graphs": graphs and _bodies(graphs), "nodes": _ids(nodes)}
    options = {"nearest": nearest, "clusters": clusters, "vectors": vectors, "model": model}
    return posted("graphs/embed", EmbedReply, **given, **options)


def generate_graphs(
    count: int = 1,
    *,
    seed: int | None = None,
    nodes: int | None = None,
    temperature: float | None = None,
    model: str | None = None,
) -> Call[GenerateGraphsReply]:
    options = {"seed": seed, "nodes": nodes, "temperature": temperature, "model": model}
    return posted("graphs/generate", GenerateGraphsReply, count=count, **options)


def sample(
    count: int = 1,
    *,
    label: Label = None,
    seed: int | None = None,
    temperature: float | None = None,
    end_seed: int | None = None,
    model: str | None = None,
) -> Call[list[Image.Image]]:
    """Each image's `info` has its `label`, and the request's `seed` and `model`."""
    options = {"temperature": temperature, "end_seed": end_seed, "model": model}
    body = {"count": count, "label": label, "seed": seed, **options}
    return Call("/v1/images/sample", _images, body)


def complete(
    image: AnyImage,
    mask: AnyImage,
    count: int = 1,
    *,
    label: Label = None,
    seed: int | None = None,
    temperature: float | None = None,
    model: str | None = None,
) -> Call[list[Image.Image]]:
    """White in the mask is repainted."""
    files = {"image": image_file(image), "mask": image_file(mask)}
    options = {"label": label, "seed": seed, "temperature": temperature, "model": model}
    return Call("/v1/images/complete", _images, {"count": count, **files, **options})


def score_images(
    images: Iterable[AnyImage],
    *,
    label: Label = None,
    heat_map: bool | None = None,
    model: str | None = None,
) -> Call[ScoreReply]:
    options = {"label": label, "heat_map": heat_map, "model": model}
    return posted("images/score", ScoreReply, images=[*map(image_file, images)], **options)


def classify_images(images: Iterable[AnyImage], *, model: str | None = None) -> Call[ClassifyReply]:
    return posted("images/classify", ClassifyReply, images=[*map(image_file, images)], model=model)


def _bodies(graphs: Any) -> list[Any]:
    """A lone graph would otherwise be read node by node, or letter by letter."""
    lone = isinstance(graphs, str | Mapping) or any(
        hasattr(type(graphs), name) for name in ("adjacency", "edge_index")
    )
    return [*map(graph_body, [graphs] if lone else graphs)]


def _id(node: Any) -> int | str | None:
    return None if node is None else node_id(node)


def _ids(nodes: Any) -> list[int | str] | None:
    if nodes is None:
        return None
    return [*map(node_id, nodes.tolist() if hasattr(nodes, "tolist") else nodes)]


def _images(content: bytes) -> list[Image.Image]:
    reply = SampleReply.model_validate_json(content)
    images: list[Image.Image] = []
    for each in reply.images:
        images.append(Image.open(io.BytesIO(base64.b64decode(each.png))).copy())
        images[-1].info.update(label=each.label, seed=reply.seed, model=reply.model)
    return images
