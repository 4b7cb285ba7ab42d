"""Users' graphs and images, in the forms that travel. Neither NetworkX nor PyG is imported."""

import base64
import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from trine.errors import InvalidInput

# A NetworkX graph, a PyG `Data`, a pair (x, edge_index) of arrays, a SMILES string, or a body.
type AnyGraph = Any
type AnyImage = Image.Image | np.ndarray[Any, Any] | Path | bytes


def graph_body(graph: AnyGraph) -> Mapping[str, Any] | None:
    if graph is None or isinstance(graph, Mapping):
        return graph
    if isinstance(graph, str):
        return {"smiles": graph}
    if isinstance(graph, tuple) and len(graph) in (2, 3):
        return dict(zip(("x", "edge_index", "edge_attr"), graph, strict=False))
    if hasattr(graph, "edge_index"):
        x = np.empty((graph.num_nodes, 0)) if graph.x is None else graph.x
        return {"x": x, "edge_index": graph.edge_index, "edge_attr": graph.edge_attr}
    if hasattr(graph, "adjacency"):
        return {
            "nodes": [{**values, "id": node_id(node)} for node, values in graph.nodes(data=True)],
            "links": [
                {**values, "source": node_id(source), "target": node_id(target)}
                for source, target, values in graph.edges(data=True)
            ],
            "graph": graph.graph,
        }
    raise InvalidInput(
        f"a {type(graph).__name__} is no graph; give a NetworkX graph, a PyG Data, "
        "(x, edge_index) or SMILES"
    )


def as_lists(values: Any) -> Any:
    """Of an array or a tensor. Counts and flags are quicker to write, and to read, as integers."""
    if getattr(values, "ndim", 0) == 2 and str(values.dtype).endswith(("float32", "float64")):
        matrix = values if isinstance(values, np.ndarray) else values.numpy(force=True)
        with np.errstate(invalid="ignore"):
            if ((whole := matrix.astype(np.int32)) == matrix).all():
                return whole.tolist()
    return values.tolist()


def node_id(node: Any) -> int | str:
    """Any other name than an integer, such as a grid's pair, travels as its text."""
    return int(node) if isinstance(node, int | np.integer) else str(node)


def image_file(image: AnyImage) -> str:
    """In base64."""
    if isinstance(image, np.ndarray):
        if image.dtype not in (np.uint8, np.bool_):
            raise InvalidInput(f"an image's array should be uint8 or bool, and is {image.dtype}")
        image = Image.fromarray(image[..., 0] if image.shape[2:] == (1,) else image)
    if isinstance(image, Image.Image):
        shown = ImageOps.exif_transpose(image)
        shown.convert("RGB" if shown.mode in ("CMYK", "YCbCr") else shown.mode).save(
            file := io.BytesIO(), "PNG"
        )
        image = file.getvalue()
    return base64.b64encode(image.read_bytes() if isinstance(image, Path) else image).decode()
