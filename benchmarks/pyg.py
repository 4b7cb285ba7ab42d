"""PyTorch Geometric, as the tests and benchmarks import it."""

import torch

# PyG 2.8.1 scripts two pooling dataclasses on import, and PyTorch 2.16 has no `jit.script`.
# None of the layers that are compared uses them.
torch.jit.script = lambda scripted: scripted

from torch_geometric import EdgeIndex, nn  # noqa: E402
from torch_geometric.data import Batch, Data  # noqa: E402
from torch_geometric.loader import DataLoader  # noqa: E402
from torch_geometric.utils import degree, to_torch_csr_tensor  # noqa: E402

__all__ = ["Batch", "Data", "DataLoader", "EdgeIndex", "degree", "nn", "to_torch_csr_tensor"]
