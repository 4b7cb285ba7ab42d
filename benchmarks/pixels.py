"""PixelCNN against PyTorch: plain sampling, and the cached algorithm that Trine runs."""

from functools import partial

import torch
from torch import Tensor
from torch.nn import functional as F

from benchmarks import twins
from benchmarks.harness import CPUS, fastest, race, seconds
from benchmarks.results import Result, report
from benchmarks.served import twin_server
from trine_training.images.pixel_networks import PixelModel, gate

SIDE = 28
PLAIN_TARGETS = {1: 100, 16: 300}


def drawn(mixtures: Tensor) -> Tensor:
    logits, means, log_scales = mixtures.chunk(3, dim=1)
    values = means + log_scales.clamp(min=-7).exp() * torch.rand_like(means).logit()
    x = values.gather(1, torch.multinomial(logits.softmax(1), 1)).clamp(-1, 1)
    return ((x + 1) * 127.5).round() / 127.5 - 1


def plain_row(network: PixelModel, labels: Tensor, threads: int) -> None:
    """The whole network runs for each pixel, so every row takes as long."""
    torch.set_num_threads(threads)
    images = torch.zeros(len(labels), 1, SIDE, SIDE)
    for column in range(SIDE):
        images[:, :, 0, column] = drawn(network(images, labels)[:, 0, column])


def cached(network: PixelModel, labels: Tensor, threads: int) -> tuple[Tensor, Tensor]:
    """Images and their mixtures. The vertical stack runs once a row, and the rest once a pixel."""
    torch.set_num_threads(threads)
    count, layers, width = len(labels), network.layers, len(network.position)
    across = [x.horizontal.weight[:, :, 0].permute(2, 1, 0).reshape(2 * width, -1) for x in layers]
    outs = [x.out.weight.flatten(1).T for x in layers]
    left, hidden, head = (x.weight.flatten(1) for x in (network.left, network.hidden, network.head))
    images, mixtures = torch.zeros(count, 1, SIDE, SIDE), []
    upper = [torch.zeros(count, width, 1, SIDE)] * len(layers)
    for row in range(SIDE):
        last = images[:, :, row - 1, None]
        v = network.above(torch.cat([last, torch.full_like(last, row > 0)], dim=1))
        v, links = v + network.position[:, row, None], []
        for at, layer in enumerate(layers):
            above = layer.vertical(torch.cat([upper[at], v], dim=2))
            above += layer.vertical_class[labels, :, None, None]
            link = layer.link(above)[:, :, 0] + layer.horizontal_class[labels, :, None]
            links.append(link.permute(2, 0, 1).contiguous().unbind())
            upper[at], v = v, v + gate(above)
        before, seen = [torch.zeros(count, width)] * len(layers), torch.zeros(count, 2)
        for column in range(SIDE):
            h = F.linear(seen, left, network.position[:, row, column])
            for at in range(len(layers)):
                here = torch.addmm(links[at][column], torch.cat([before[at], h], 1), across[at])
                before[at], h = h, torch.addmm(h, gate(here), outs[at])
            h = F.linear(h, hidden, network.hidden.bias).relu_()
            mixtures.append(F.linear(h, head, network.head.bias))
            images[:, :, row, column] = pixel = drawn(mixtures[-1])
            seen = F.pad(pixel, (0, 1), value=1)
    return images, torch.stack(mixtures, dim=1).unflatten(1, (SIDE, SIDE))


@torch.inference_mode()
def pixelcnn(rounds: int) -> None:
    network = twins.network("fashion-pixelcnn").to(memory_format=torch.channels_last)
    with twin_server("fashion-pixelcnn") as server:
        for count, target in PLAIN_TARGETS.items():
            body, labels = {"model": "fashion-pixelcnn", "count": count}, torch.arange(count) % 10
            ours = partial(server.post, "/v1/images/sample", body)
            work = f"PixelCNN, {count} image{'s' * (count > 1)}"
            plain, quick = (
                _at_best_threads(partial(each, network, labels)) for each in (plain_row, cached)
            )
            costs = [(seconds(ours), SIDE * seconds(plain)) for _ in range(rounds)]
            report(Result(f"{work}, against plain", "PyTorch", costs, target=target))
            work += ", against cached"
            _, (images, mixtures) = race(work, ours, "PyTorch", quick, rounds=rounds, target=2)
            torch.testing.assert_close(mixtures, network(images, labels), atol=1e-4, rtol=1e-4)


def _at_best_threads(work: partial) -> partial:
    return partial(work, fastest({each: seconds(partial(work, each)) for each in {1, CPUS}}))
