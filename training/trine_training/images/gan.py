"""A class-conditional generator and a projection discriminator (Miyato and Koyama 2018)."""

import torch
from torch import Tensor, nn
from torch.nn.utils.parametrizations import spectral_norm

from trine.images.spec import ImageSpec

LATENT_WIDTH = 64
CODE_WIDTH = 16  # the part of the noise that the discriminator reads back
HIDDEN = 256


class Generator(nn.Module):
    def __init__(self, spec: ImageSpec, channels: int) -> None:
        super().__init__()
        self.size = spec.height, spec.width
        self.seed_shape = -(-spec.height // 4), -(-spec.width // 4), 2 * channels
        self.label = nn.Embedding(len(spec.labels), LATENT_WIDTH // 2)
        self.project = nn.Sequential(
            nn.Linear(LATENT_WIDTH * 3 // 2, HIDDEN, bias=False),
            *(nn.BatchNorm1d(HIDDEN), nn.ReLU()),
            nn.Linear(HIDDEN, torch.Size(self.seed_shape).numel(), bias=False),
        )
        # No layer works at the full size: the last gives four pixels at each place.
        self.convolutions = nn.Sequential(
            *(nn.BatchNorm2d(2 * channels), nn.ReLU(inplace=True)),
            nn.ConvTranspose2d(2 * channels, 2 * channels, 4, 2, 1, bias=False),
            *(nn.BatchNorm2d(2 * channels), nn.ReLU(inplace=True)),
            nn.Conv2d(2 * channels, channels, 3, padding=1, bias=False),
            *(nn.BatchNorm2d(channels), nn.ReLU(inplace=True)),
            *(nn.Conv2d(channels, 4 * spec.channels, 3, padding=1), nn.PixelShuffle(2)),
        )

    def forward(self, noise: Tensor, labels: Tensor) -> Tensor:
        """noise: [count, latent] → images [count, channels, height, width] in [−1, 1]."""
        x = self.project(torch.cat([noise, self.label(labels)], 1)).unflatten(1, self.seed_shape)
        x = self.convolutions(x.permute(0, 3, 1, 2))  # channels last is faster in half precision
        # tanh only nears ±1. Stretched, it reaches the pure black that real backgrounds have.
        return (1.02 * torch.tanh(x[:, :, : self.size[0], : self.size[1]].float())).clamp(-1, 1)


class Discriminator(nn.Module):
    """D(x, y) = w·φ(x) + e_y·φ(x). Spectral norms bound φ's slope, which steadies the game."""

    def __init__(self, spec: ImageSpec, channels: int) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        depth, height, width = spec.channels, spec.height, spec.width
        for multiple, kernel in ((1, 4), (2, 4), (4, 3)):
            convolution = nn.Conv2d(depth, multiple * channels, kernel, 2, padding=1)
            layers += [spectral_norm(convolution), nn.LeakyReLU(0.2, inplace=True)]
            depth = multiple * channels
            height, width = ((side + 2 - kernel) // 2 + 1 for side in (height, width))
        joined = spectral_norm(nn.Linear(depth * height * width, HIDDEN))
        self.features = nn.Sequential(*layers, nn.Flatten(), joined, nn.LeakyReLU(0.2))
        self.realness, self.code = nn.Linear(HIDDEN, 1), nn.Linear(HIDDEN, CODE_WIDTH)
        self.label = nn.Embedding(len(spec.labels), HIDDEN)
        nn.init.normal_(self.label.weight, std=0.05)

    def forward(self, images: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """The logit of being real, and a guess at the noise that made the image."""
        features = self.features(images.contiguous(memory_format=torch.channels_last))
        logits = self.realness(features)[:, 0] + (self.label(labels) * features).sum(1)
        return logits.float(), self.code(features).float()


class Players(nn.Module):
    def __init__(self, spec: ImageSpec, channels: int) -> None:
        super().__init__()
        self.generator = Generator(spec, channels)
        self.discriminator = Discriminator(spec, channels)
