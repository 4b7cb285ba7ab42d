"""The discretized logistic mixture over 256 levels (Salimans et al. 2017).

Training passes `torch` for `xp`, and serving passes `numpy`.
"""

from typing import Any

COMPONENTS = 5
LOWEST_LOG_SCALE = -7.0


def couplings(channel: int) -> range:
    """Which coefficients move a channel's mean with each earlier channel's value."""
    first = channel * (channel - 1) // 2
    return range(first, first + channel)


def parts_of(channels: int) -> int:
    """The logits of π, each channel's μ and log s, and the coefficients: `COMPONENTS` each."""
    return 1 + 2 * channels + couplings(channels).start


def log_probability[Values](xp: Any, mixture: Values, pixels: Values) -> Values:
    """log Σ_k π_k·Π_c [σ((x + δ − μ)/s) − σ((x − δ − μ)/s)], with x in [−1, 1] and δ = 1/255.

    mixture: [..., parts·components]; pixels: [..., channels] of levels as floats.
    Levels 0 and 255 take the tails as well.
    """
    levels: Any = pixels
    whole: Any = mixture
    channels, x = levels.shape[-1], levels / 127.5 - 1
    parts = [whole[..., at : at + COMPONENTS] for at in range(0, whole.shape[-1], COMPONENTS)]
    joint = parts[0]
    for channel in range(channels):
        mean, level = parts[1 + channel], levels[..., channel, None]
        for earlier, index in enumerate(couplings(channel)):
            mean = mean + xp.tanh(parts[1 + 2 * channels + index]) * x[..., earlier, None]
        sharpness = xp.exp(
            -xp.clip(parts[1 + channels + channel], LOWEST_LOG_SCALE, -LOWEST_LOG_SCALE)
        )
        offset, half_bin = (x[..., channel, None] - mean) * sharpness, sharpness / 255
        # σ(a) − σ(b) = σ(a)·σ(−b)·(1 − e^(b − a)), which loses no precision far from the mean.
        below, above = (_log_sigmoid(xp, half_bin + each) for each in (offset, -offset))
        inside = below + above + xp.log(-xp.expm1(-2 * half_bin))
        joint = joint + xp.where(level == 0, below, xp.where(level == 255, above, inside))
    result: Values = log_sum_exp(xp, joint) - log_sum_exp(xp, parts[0])
    return result


def _log_sigmoid(xp: Any, z: Any) -> Any:
    return -xp.logaddexp(xp.zeros_like(z), -z)


def log_sum_exp(xp: Any, z: Any) -> Any:
    """Over the last axis."""
    top = xp.amax(z, -1)
    return top + xp.log(xp.exp(z - top[..., None]).sum(-1))
