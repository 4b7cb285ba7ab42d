"""A class-conditional generator and a projection discriminator (Miyato and Koyama 2018)."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.parametrizations import spectral_norm

from trine.images.spec import ImageSpec

LATENT_WIDTH = 64


class ClassNorm(nn.Module):
    """ReLU of a batch norm whose gain and bias depend on the class."""

    def __init__(self, channels: int, classes: int) -> None:
        super().__init__()
        self.norm = nn.BatchNorm2d(channels, affine=False)
        self.gain = nn.Parameter(torch.ones(classes, channels))
        self.bias = nn.Parameter(torch.zeros(classes, channels))

    def forward(self, x: Tensor, labels: Tensor) -> Tensor:
        gain, bias = (F.embedding(labels, each)[..., None, None] for each in (self.gain, self.bias))
        return F.relu(self.norm(x) * gain + bias)


class Generator(nn.Module):
    def __init__(self, spec: ImageSpec, channels: int) -> None:
        super().__init__()
        self.size = spec.height, spec.width
        self.seed_shape = 4 * channels, -(-spec.height // 4), -(-spec.width // 4)
        self.label = nn.Embedding(len(spec.labels), LATENT_WIDTH // 2)
        self.project = nn.Linear(LATENT_WIDTH * 3 // 2, torch.Size(self.seed_shape).numel())
        self.norms = nn.ModuleList(
            ClassNorm(n * channels, len(spec.labels)) for n in (4, 4, 2, 2, 1)
        )
        self.convolutions = nn.ModuleList(
            [
                nn.Conv2d(4 * channels, 4 * channels, 3, padding=1, bias=False),
                nn.ConvTranspose2d(4 * channels, 2 * channels, 4, 2, 1, bias=False),
                nn.Conv2d(2 * channels, 2 * channels, 3, padding=1, bias=False),
                nn.ConvTranspose2d(2 * channels, channels, 4, 2, 1, bias=False),
                nn.Conv2d(channels, spec.channels, 3, padding=1),
            ]
        )

    def forward(self, noise: Tensor, labels: Tensor) -> Tensor:
        """noise: [count, latent] → images [count, channels, height, width] in [−1, 1]."""
        x = self.project(torch.cat([noise, self.label(labels)], 1)).unflatten(1, self.seed_shape)
        x = x.contiguous(memory_format=torch.channels_last)  # faster in half precision
        for norm, convolution in zip(self.norms, self.convolutions, strict=True):
            x = convolution(norm(x, labels))
        # tanh only nears ±1. Stretched, it reaches the pure black that real backgrounds have.
        return (1.02 * torch.tanh(x[:, :, : self.size[0], : self.size[1]].float())).clamp(-1, 1)


class Discriminator(nn.Module):
    """D(x, y) = w·φ(x) + e_y·φ(x). Spectral norms bound its slope, which steadies the game."""

    def __init__(self, spec: ImageSpec, channels: int) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        depth = spec.channels
        for multiple, stride in ((1, 1), (2, 2), (2, 1), (4, 2), (8, 2)):
            convolution = nn.Conv2d(depth, multiple * channels, 3, stride, padding=1)
            layers += [spectral_norm(convolution), nn.LeakyReLU(0.2)]
            depth = multiple * channels
        self.features = nn.Sequential(*layers)
        self.realness = spectral_norm(nn.Linear(depth, 1))
        self.label = spectral_norm(nn.Embedding(len(spec.labels), depth))

    def forward(self, images: Tensor, labels: Tensor) -> Tensor:
        features = self.features(images.to(memory_format=torch.channels_last)).sum(dim=(2, 3))
        logits: Tensor = self.realness(features)[:, 0] + (self.label(labels) * features).sum(1)
        return logits.float()


class Players(nn.Module):
    def __init__(self, spec: ImageSpec, channels: int) -> None:
        super().__init__()
        self.generator = Generator(spec, channels)
        self.discriminator = Discriminator(spec, channels)
