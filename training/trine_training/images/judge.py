"""A small classifier of real images. A GAN has no likelihood, so this is what validates it."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from trine_training.images.data import Images, ImageSet
from trine_training.options import Run
from trine_training.recipe import Recipe, Tuning

FEATURES = 64


class Judge(nn.Module):
    def __init__(self, channels: int, classes: int) -> None:
        super().__init__()
        self.features = nn.Sequential(
            *(nn.Conv2d(channels, 16, 3, 1, 1), nn.ReLU()),
            *(nn.Conv2d(16, 32, 3, 2, 1), nn.ReLU()),
            *(nn.Conv2d(32, 64, 3, 2, 1), nn.ReLU()),
            *(nn.AdaptiveAvgPool2d(7), nn.Flatten(), nn.Linear(64 * 49, FEATURES), nn.ReLU()),
        )
        self.head = nn.Linear(FEATURES, classes)

    def forward(self, images: Tensor) -> Tensor:
        logits: Tensor = self.head(self.features(images))
        return logits

    def describe(self, images: Tensor) -> Tensor:
        return torch.cat([self.features(chunk) for chunk in images.split(250)])

    def accuracy(self, images: Tensor, labels: Tensor) -> float:
        return float((self.head(self.describe(images)).argmax(1) == labels).float().mean())

    def distance(self, real: Tensor, generated: Tensor) -> float:
        """FID's formula, on this network's features."""
        return frechet_distance(self.describe(real), self.describe(generated))


def frechet_distance(first: Tensor, second: Tensor) -> float:
    """‖μ₁ − μ₂‖² + tr(Σ₁ + Σ₂ − 2·(Σ₁Σ₂)^½) of two sets of feature vectors."""
    first, second = first.double().cpu(), second.double().cpu()
    spreads = first.T.cov(), second.T.cov()
    if not spreads[1].isfinite().all():
        return float("nan")
    overlap = torch.linalg.eigvals(spreads[0] @ spreads[1]).real.clamp(min=0).sqrt().sum()
    shift = (first.mean(0) - second.mean(0)).square().sum()
    return float(shift + spreads[0].trace() + spreads[1].trace() - 2 * overlap)


class JudgeRecipe(Recipe[Judge]):
    metric = "judge's validation error"

    def __init__(self, images: ImageSet, run: Run) -> None:
        device = run.torch_device
        self.network = Judge(images.train.pixels.shape[1], len(images.labels)).to(device)
        self.train: Images = images.train.to(device)
        self.validation, self.seed = images.validation.to(device), run.seed
        self.fingerprint = images.fingerprint
        self.tuning = Tuning(learning_rate=3e-3, most_steps=2000, validations=2, export_seconds=0)

    def loss(self, step: int) -> Tensor:
        batch = self.train.batch(128, self.seed, step)
        return F.cross_entropy(self.network(batch.centred), batch.labels)

    def validate(self, network: Judge) -> float:
        return 1 - network.accuracy(self.validation.centred, self.validation.labels)
