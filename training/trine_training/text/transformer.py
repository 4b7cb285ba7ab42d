"""The Transformer (Vaswani et al. 2017) in each form that `Architecture` describes.

That is our own, T5's and Marian's, and a language model's, which has no encoder. Its parameter
names are the ones that `trine.text.network` writes graphs from.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from trine.runtime.arrays import Array
from trine.text.layers import relative_buckets
from trine.text.spec import MOST_POSITIONS, Architecture


def sinusoids(count: int, width: int) -> Tensor:
    """PE[p] = sin(p·ω) ‖ cos(p·ω), with ω_i = 10000^(−2i/d)."""
    rates = (10000.0 ** (-torch.arange(0, width, 2, dtype=torch.float64) / width)).float()
    angles = torch.arange(count)[:, None] * rates
    return torch.cat([angles.sin(), angles.cos()], dim=1)


def norm(shape: Architecture) -> nn.Module:
    return (nn.RMSNorm if shape.norm == "rms" else nn.LayerNorm)(shape.width, shape.norm_epsilon)


def attend(
    shape: Architecture, query: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None
) -> Tensor:
    """softmax(Q·Kᵀ·scale + mask)·V in each head, on [batch, length, heads·d].

    mask: broadcasts to [batch, heads, queries, keys], or is None to hide later positions.
    """
    q, k, v = (x.unflatten(2, (shape.heads, -1)).transpose(1, 2) for x in (query, keys, values))
    mixed = F.scaled_dot_product_attention(
        q, k, v, mask, is_causal=mask is None, scale=shape.attention_scale
    )
    return mixed.transpose(1, 2).flatten(2)


class SelfAttention(nn.Module):
    def __init__(self, shape: Architecture, bias: bool) -> None:
        super().__init__()
        self.shape = shape
        self.qkv = nn.Linear(shape.width, 3 * shape.heads * shape.head_width, bias)
        self.out = nn.Linear(shape.heads * shape.head_width, shape.width, bias)

    def forward(self, x: Tensor, mask: Tensor | None) -> Tensor:
        query, keys, values = self.qkv(x).chunk(3, dim=2)
        mixed: Tensor = self.out(attend(self.shape, query, keys, values, mask))
        return mixed


class CrossAttention(nn.Module):
    def __init__(self, shape: Architecture, bias: bool) -> None:
        super().__init__()
        self.shape = shape
        self.query = nn.Linear(shape.width, shape.heads * shape.head_width, bias)
        self.out = nn.Linear(shape.heads * shape.head_width, shape.width, bias)

    def forward(self, x: Tensor, memory: Tensor, visible: Tensor) -> Tensor:
        keys, values = memory.chunk(2, dim=2)
        mixed: Tensor = self.out(attend(self.shape, self.query(x), keys, values, visible))
        return mixed


class Layer(nn.Module):
    def __init__(self, shape: Architecture, dropout: float, *, bias: bool, cross: bool) -> None:
        super().__init__()
        self.shape, self.drop = shape, nn.Dropout(dropout)
        self.attention_norm, self.attention = norm(shape), SelfAttention(shape, bias)
        if cross:
            self.cross_norm, self.cross = norm(shape), CrossAttention(shape, bias)
        self.feed_norm = norm(shape)
        self.up = nn.Linear(shape.width, shape.feed_width, bias)
        self.down = nn.Linear(shape.feed_width, shape.width, bias)

    def forward(self, x: Tensor, mask: Tensor | None, *source: Tensor) -> Tensor:
        """source: this layer's keys and values of the source, and which of them are visible."""
        x = self.residual(x, self.attention_norm, lambda y: self.attention(y, mask))
        if source:
            x = self.residual(x, self.cross_norm, lambda y: self.cross(y, *source))
        activate = F.relu if self.shape.activation == "relu" else F.silu
        return self.residual(x, self.feed_norm, lambda y: self.down(activate(self.up(y))))

    def residual(self, x: Tensor, norm: nn.Module, f: Callable[[Tensor], Tensor]) -> Tensor:
        """x + f(norm(x)), or norm(x + f(x))."""
        first = self.shape.norm_first
        total: Tensor = x + self.drop(f(norm(x))) if first else norm(x + self.drop(f(x)))
        return total


class TextNetwork(nn.Module, ABC):
    """Reads tokens, and scores the next ones with the same embedding. Padding is negative."""

    def __init__(self, shape: Architecture, dropout: float) -> None:
        super().__init__()
        self.shape, self.drop = shape, nn.Dropout(dropout)
        self.embedding = nn.Embedding(shape.vocabulary, shape.width)
        nn.init.normal_(self.embedding.weight, std=shape.width**-0.5)
        self.embedding.register_buffer("bias", None)  # of the logits; only Marian has one

    @abstractmethod
    def hidden(self, source: Tensor, previous: Tensor) -> Tensor:
        """[batch, t, width] from tokens [batch, s] and [batch, t]. A language model has s = 0."""

    def forward(self, source: Tensor, previous: Tensor) -> Tensor:
        """Logits [batch, t, vocabulary] of the token after each of `previous`."""
        return F.linear(self.hidden(source, previous), *self.output_layer)

    @property
    def output_layer(self) -> tuple[Tensor, Tensor | None]:
        return self.embedding.weight, self.embedding._buffers["bias"]

    def look_up(self, tokens: Tensor) -> Tensor:
        vectors: Tensor = self.embedding(tokens.clamp(min=0)) * self.shape.embedding_scale
        return vectors

    def tensors(self) -> dict[str, Tensor]:
        """As a bundle names them."""
        return self.state_dict()


class RelativePositions(nn.Embedding):
    """Each head's learnt bias for a key's offset from its query (Raffel et al. 2020)."""

    buckets: Tensor

    def __init__(self, shape: Architecture, *, both_ways: bool) -> None:
        super().__init__(shape.relative_buckets, shape.heads)
        self.both_ways = both_ways
        places = np.arange(MOST_POSITIONS)
        buckets = relative_buckets(places - places[:, None], shape, both_ways=both_ways)
        self.register_buffer("buckets", torch.from_numpy(buckets), persistent=False)
        with torch.no_grad():  # each head starts with its own reach, as in ALiBi
            slopes = 2 ** -torch.linspace(6, 1, shape.heads)
            self.weight.copy_(-torch.arange(shape.relative_buckets)[:, None] * slopes)

    def mask(self, visible: Tensor) -> Tensor:
        length = visible.shape[-1]
        bias = self(self.buckets[:length, :length]).permute(2, 0, 1)[None]
        return torch.where(visible, bias, -torch.inf).contiguous()


class Transformer(TextNetwork):
    positions: Tensor

    def __init__(self, shape: Architecture, dropout: float = 0.0, *, bias: bool = True) -> None:
        super().__init__(shape, dropout)
        self.register_buffer("positions", sinusoids(MOST_POSITIONS, shape.width), persistent=False)
        cross, relative = shape.encoder_layers > 0, shape.positions == "relative"
        if cross:
            self.encoder = nn.ModuleList(
                Layer(shape, dropout, bias=bias, cross=False) for _ in range(shape.encoder_layers)
            )
            self.encoder_norm = norm(shape) if shape.norm_first else nn.Identity()
            self.encoder_positions = RelativePositions(shape, both_ways=True) if relative else None
            # The keys and values of every cross-attention layer, in one product.
            size = 2 * shape.decoder_layers * shape.heads * shape.head_width
            self.memory = nn.Linear(shape.width, size, bias)
        self.decoder = nn.ModuleList(
            Layer(shape, dropout, bias=bias, cross=cross) for _ in range(shape.decoder_layers)
        )
        self.decoder_norm = norm(shape) if shape.norm_first else nn.Identity()
        self.decoder_positions = RelativePositions(shape, both_ways=False) if relative else None

    @classmethod
    def holding(cls, shape: Architecture, tensors: Mapping[str, Array], dropout: float) -> Self:
        """A translator with a bundle's weights."""
        network = cls(shape, dropout, bias="memory.bias" in tensors)
        if "embedding.bias" in tensors:
            network.embedding.register_buffer("bias", torch.zeros(shape.vocabulary))
        network.load_state_dict({name: torch.from_numpy(each) for name, each in tensors.items()})
        return network

    def embed(self, tokens: Tensor) -> Tensor:
        x = self.look_up(tokens)
        if self.shape.positions == "sinusoidal":
            x = x + self.positions[: tokens.shape[1]]
        dropped: Tensor = self.drop(x)
        return dropped

    def encode(self, source: Tensor) -> list[tuple[Tensor, ...]]:
        """What each decoder layer reads of the source."""
        if not self.shape.encoder_layers:
            return [()] * len(self.decoder)
        x, visible = self.embed(source), (source >= 0)[:, None, None, :]
        mask = self.encoder_positions.mask(visible) if self.encoder_positions else visible
        for layer in self.encoder:
            x = layer(x, mask)
        memories = self.memory(self.encoder_norm(x)).chunk(len(self.decoder), dim=2)
        return [(memory, visible) for memory in memories]

    def hidden(self, source: Tensor, previous: Tensor) -> Tensor:
        y, mask = self.embed(previous), None
        if self.decoder_positions:
            earlier = previous.new_ones(y.shape[1], y.shape[1], dtype=torch.bool).tril()
            mask = self.decoder_positions.mask(earlier)
        for layer, read in zip(self.decoder, self.encode(source), strict=True):
            y = layer(y, mask, *read)
        scaled: Tensor = self.decoder_norm(y) * self.shape.output_scale
        return scaled
