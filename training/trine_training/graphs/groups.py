"""The message-passing core: a sum over each group of nodes, for training and for export."""

import warnings
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import onnx
import torch
from onnx import helper
from torch import Tensor

from trine.graphs.structure import Groups
from trine.runtime.onnx_graph import GraphWriter

PLACEHOLDER_DOMAIN = "trine"


class GroupSum(Protocol):
    """h [nodes, width] → Σ_{j ∈ group i} h_j, [groups, width]."""

    @property
    def sizes(self) -> Tensor:
        """[groups, 1]"""

    def __call__(self, h: Tensor) -> Tensor: ...


class SparseSum:
    """A product with the groups' sparse 0-1 matrix."""

    def __init__(self, groups: Groups, device: torch.device) -> None:
        starts, members = torch.from_numpy(groups.starts), torch.from_numpy(groups.members)
        shape = len(starts) - 1, int(members.max()) + 1
        with warnings.catch_warnings(action="ignore"):  # PyTorch calls CSR tensors beta
            matrix = torch.sparse_csr_tensor(starts, members, torch.ones(len(members)), shape)
        self._matrix = matrix.to(device)
        self.sizes = torch.from_numpy(groups.sizes).float()[:, None].to(device)

    def __call__(self, h: Tensor) -> Tensor:
        return self._matrix @ h


@dataclass(frozen=True)
class TracedSum:
    """Leaves a placeholder in a traced graph, since the number of tables differs between runs."""

    name: str
    sizes: Tensor
    places: Tensor

    def __call__(self, h: Tensor) -> Tensor:
        return torch.onnx.ops.symbolic(
            f"{PLACEHOLDER_DOMAIN}::{self.name}",
            (h, self.places),
            dtype=h.dtype,
            shape=(self.places.shape[0], h.shape[1]),
            version=1,
        )


def expand_sums(model: onnx.ModelProto) -> None:
    """Replace each placeholder by standard operators that sum `Groups.tables()`."""
    nodes, names = [], dict[str, None]()
    for node in model.graph.node:
        if node.domain != PLACEHOLDER_DOMAIN:
            nodes.append(node)
            continue
        (h, places), (result,) = node.input, node.output
        body = GraphWriter(f"{result}/table")
        table = body.input(f"{body.name}/members", np.int64, [None, None])
        summed = body("ReduceSum", body("Gather", h, table), [0], keepdims=0)
        body.output(f"{body.name}/sums", summed, np.float32, [None, None])
        op = GraphWriter(result)
        parts = op("SequenceMap", f"{node.op_type}.tables", body=body.graph())
        ordered = op("Gather", op("ConcatFromSequence", parts, axis=0), places)
        op.output(result, ordered, np.float32, None)
        nodes += op.graph().node
        names[f"{node.op_type}.tables"] = None
    model.graph.ClearField("node")
    model.graph.node.extend(nodes)
    model.graph.input.extend(
        helper.make_tensor_sequence_value_info(name, onnx.TensorProto.INT64, [None, None])
        for name in names
    )
    standard = [each for each in model.opset_import if each.domain != PLACEHOLDER_DOMAIN]
    model.ClearField("opset_import")
    model.opset_import.extend(standard)
