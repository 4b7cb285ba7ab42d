"""Writes a text network's bundle, and compares it with PyTorch."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import torch
from safetensors.numpy import save

from trine.runtime.sessions import Runtime
from trine.text.decoder import Source
from trine.text.loading import open_network
from trine.text.network import save_graphs
from trine.text.spec import CHOICES, WEIGHTS
from trine_training.export import Comparison
from trine_training.text.transformer import TextNetwork


def write_bundle(
    folder: Path, network: TextNetwork, files: Mapping[str, bytes], *, halved: bool
) -> None:
    """`halved` stores float16, and rounds the network's own weights likewise."""
    for parameter in network.parameters() if halved else []:
        parameter.data = parameter.data.half().float()
    tensors = {
        name: (each.half() if halved and each.half().float().equal(each) else each).numpy()
        for name, each in network.tensors().items()
    }
    for name, contents in {**files, WEIGHTS: save(tensors)}.items():
        (folder / name).write_bytes(contents)
    save_graphs(folder, network.shape)


def compare(folder: Path, runtime: Runtime, network: TextNetwork) -> Comparison:
    """Cached steps against one full pass, on random tokens."""
    shape = network.shape
    rows, source_length, steps = 3, 11 if shape.encoder_layers else 0, 7
    generator = np.random.default_rng(0)
    source = generator.integers(shape.vocabulary, size=(rows, source_length))
    previous = generator.integers(shape.vocabulary, size=(steps, rows))
    decoder = open_network(folder, shape, runtime).new_decoder(positions=128)
    decoder.own.rearrange(rows, steps, [])
    expected = network(torch.from_numpy(source), torch.from_numpy(previous.T)).log_softmax(2)
    if shape.encoder_layers:
        expected = expected.topk(CHOICES).values
        decoder.cross.rearrange(rows, source_length, [])
        decoder.encode([Source(x, [row]) for row, x in enumerate(source.tolist())], alone=True)
    ends = np.full(rows, source_length - 1)
    exported = [
        decoder.step(tokens, np.full(rows, position), ends, alone=True)[1]
        for position, tokens in enumerate(previous)
    ]
    return np.stack(exported, axis=1), expected.numpy()
