"""The discretized logistic mixture over 256 grey levels (Salimans et al. 2017)."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

LOWEST_LOG_SCALE = -7.0


def log_probability(mixture: Tensor, pixels: Tensor) -> Tensor:
    """log Σ_k π_k·[σ((x + δ − μ_k)/s_k) − σ((x − δ − μ_k)/s_k)], with x in [−1, 1] and δ = 1/255.

    mixture: [..., 3·components] as logits of π, μ and log s; pixels: [...] grey levels.
    Levels 0 and 255 take the tails as well.
    """
    logits, means, log_scales = mixture.float().chunk(3, dim=-1)
    levels = pixels[..., None]
    sharpness = torch.exp(-log_scales.clamp(min=LOWEST_LOG_SCALE))
    offset = (levels / 127.5 - 1 - means) * sharpness
    half_bin = sharpness / 255
    # σ(a) − σ(b) = σ(a)·σ(−b)·(1 − e^(b − a)), which loses no precision far from the mean.
    below, above = F.logsigmoid(offset + half_bin), F.logsigmoid(half_bin - offset)
    inside = below + above + torch.log(-torch.expm1(-2 * half_bin))
    components = torch.where(levels == 0, below, torch.where(levels == 255, above, inside))
    return torch.logsumexp(logits.log_softmax(-1) + components, dim=-1)


def bits_per_dim(mixture: Tensor, pixels: Tensor) -> Tensor:
    return -log_probability(mixture, pixels).mean() / math.log(2)
