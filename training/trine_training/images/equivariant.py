"""A CNN whose output is unchanged by quarter turns: p4 convolutions (Cohen and Welling 2016).

With one turn in place of four, the same code is a plain CNN.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from trine.images.spec import ImageSpec

STAGES = ((1, 1), (2, 2), (4, 4))  # each layer's multiple of the channels; pooling lies between


class GroupConvolution(nn.Module):
    """f′(r, x) = Σ_{s, y} f(s, y)·ψ(s − r, R^−r·(y − x)), then a batch norm and a ReLU.

    Channels are laid out as [turn, channel]. Turning the image turns each plane, and moves it on
    to the next turn, so the norm must treat all turns alike.
    """

    def __init__(self, inputs: int, outputs: int, input_turns: int, turns: int) -> None:
        super().__init__()
        self.turns, self.norm = turns, nn.BatchNorm2d(outputs)
        self.weight = nn.Parameter(torch.empty(outputs, input_turns, inputs, 3, 3))
        nn.init.kaiming_normal_(self.weight)

    def forward(self, x: Tensor) -> Tensor:
        turned = [self.weight.roll(r, 1).rot90(r, (3, 4)) for r in range(self.turns)]
        x, norm = F.conv2d(x, torch.cat(turned).flatten(1, 2), padding=1), self.norm
        if not self.training:  # the form that ONNX Runtime folds into the convolution
            statistics = norm.running_mean, norm.running_var, norm.weight, norm.bias
            repeated = (torch.as_tensor(each).repeat(self.turns) for each in statistics)
            return F.batch_norm(x, *repeated).relu()  # type: ignore[arg-type]
        count, channels, height, width = x.shape
        side_by_side = x.permute(0, 2, 3, 1).reshape(count, height, width * self.turns, -1)
        normed: Tensor = norm(side_by_side.permute(0, 3, 1, 2)).relu_().permute(0, 2, 3, 1)
        return normed.reshape(count, height, width, channels).permute(0, 3, 1, 2)


class ImageNetwork(nn.Module):
    def __init__(self, spec: ImageSpec, channels: int) -> None:
        """A plain CNN gets twice the channels, and so about as many weights."""
        super().__init__()
        self.turns = 4 if spec.network == "p4" else 1
        channels *= 1 if self.turns == 4 else 2
        layers: list[nn.Module] = []
        depth, turns, side = spec.channels, 1, spec.height
        stages = STAGES if side <= 40 else ((1,), *STAGES)
        for index, stage in enumerate(stages):
            if index and side > 3:  # the windows must lie alike from every edge
                layers.append(nn.MaxPool2d(3, 2, 1) if side % 2 else nn.MaxPool2d(2))
                side = -(-side // 2)
            for multiple in stage:
                layers.append(GroupConvolution(depth, multiple * channels, turns, self.turns))
                depth, turns = multiple * channels, self.turns
        self.features, self.head = nn.Sequential(*layers), nn.Linear(depth, len(spec.labels))
        self.register_buffer("sharpness", torch.ones(()))  # calibrates the probabilities

    def forward(self, images: Tensor) -> Tensor:
        x = self.features(images.contiguous(memory_format=torch.channels_last)).float()
        pooled = x.mean(dim=(2, 3)).reshape(-1, self.turns, self.head.in_features).mean(1)
        logits: Tensor = self.head(pooled).float() * self.sharpness
        return logits
