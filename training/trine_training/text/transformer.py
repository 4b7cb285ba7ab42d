"""The encoder-decoder Transformer (Vaswani et al. 2017), with each norm before its sublayer.

Its parameter names are the ones that `trine.text.network` writes graphs from.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from trine.text.spec import MOST_POSITIONS, Architecture


def sinusoids(count: int, width: int) -> Tensor:
    """PE[p] = sin(p·ω) ‖ cos(p·ω), with ω_i = 10000^(−2i/d)."""
    rates = (10000.0 ** (-torch.arange(0, width, 2, dtype=torch.float64) / width)).float()
    angles = torch.arange(count)[:, None] * rates
    return torch.cat([angles.sin(), angles.cos()], dim=1)


def attend(
    shape: Architecture, query: Tensor, keys: Tensor, values: Tensor, visible: Tensor | None
) -> Tensor:
    """softmax(Q·Kᵀ / √d)·V in each head, on [batch, length, heads·d].

    visible: [batch, 1, 1, keys], or None for masked attention, which hides later positions.
    """
    q, k, v = (x.unflatten(2, (shape.heads, -1)).transpose(1, 2) for x in (query, keys, values))
    mixed = F.scaled_dot_product_attention(
        q, k, v, visible, is_causal=visible is None, scale=shape.attention_scale
    )
    return mixed.transpose(1, 2).flatten(2)


class SelfAttention(nn.Module):
    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        self.shape = shape
        self.qkv = nn.Linear(shape.width, 3 * shape.heads * shape.head_width)
        self.out = nn.Linear(shape.heads * shape.head_width, shape.width)

    def forward(self, x: Tensor, visible: Tensor | None) -> Tensor:
        query, keys, values = self.qkv(x).chunk(3, dim=2)
        mixed: Tensor = self.out(attend(self.shape, query, keys, values, visible))
        return mixed


class CrossAttention(nn.Module):
    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        self.shape = shape
        self.query = nn.Linear(shape.width, shape.heads * shape.head_width)
        self.out = nn.Linear(shape.heads * shape.head_width, shape.width)

    def forward(self, x: Tensor, memory: Tensor, visible: Tensor) -> Tensor:
        keys, values = memory.chunk(2, dim=2)
        mixed: Tensor = self.out(attend(self.shape, self.query(x), keys, values, visible))
        return mixed


class Layer(nn.Module):
    def __init__(self, shape: Architecture, dropout: float, *, decoder: bool) -> None:
        super().__init__()
        self.drop = nn.Dropout(dropout)
        self.attention_norm = nn.LayerNorm(shape.width, shape.norm_epsilon)
        self.attention = SelfAttention(shape)
        if decoder:
            self.cross_norm = nn.LayerNorm(shape.width, shape.norm_epsilon)
            self.cross = CrossAttention(shape)
        self.feed_norm = nn.LayerNorm(shape.width, shape.norm_epsilon)
        self.up = nn.Linear(shape.width, shape.feed_width)
        self.down = nn.Linear(shape.feed_width, shape.width)

    def forward(self, x: Tensor, source_visible: Tensor, memory: Tensor | None = None) -> Tensor:
        visible = source_visible if memory is None else None
        x = x + self.drop(self.attention(self.attention_norm(x), visible))
        if memory is not None:
            x = x + self.drop(self.cross(self.cross_norm(x), memory, source_visible))
        fed: Tensor = x + self.drop(self.down(F.relu(self.up(self.feed_norm(x)))))
        return fed


class Transformer(nn.Module):
    positions: Tensor

    def __init__(self, shape: Architecture, dropout: float = 0.0) -> None:
        super().__init__()
        self.shape = shape
        self.drop = nn.Dropout(dropout)
        self.embedding = nn.Embedding(shape.vocabulary, shape.width)
        nn.init.normal_(self.embedding.weight, std=shape.width**-0.5)
        self.register_buffer("positions", sinusoids(MOST_POSITIONS, shape.width), persistent=False)
        self.encoder = nn.ModuleList(
            Layer(shape, dropout, decoder=False) for _ in range(shape.encoder_layers)
        )
        self.encoder_norm = nn.LayerNorm(shape.width, shape.norm_epsilon)
        # The keys and values of every cross-attention layer, in one product.
        self.memory = nn.Linear(
            shape.width, 2 * shape.decoder_layers * shape.heads * shape.head_width
        )
        self.decoder = nn.ModuleList(
            Layer(shape, dropout, decoder=True) for _ in range(shape.decoder_layers)
        )
        self.decoder_norm = nn.LayerNorm(shape.width, shape.norm_epsilon)

    def embed(self, tokens: Tensor) -> Tensor:
        x = self.embedding(tokens) * self.shape.embedding_scale + self.positions[: tokens.shape[1]]
        dropped: Tensor = self.drop(x)
        return dropped

    def forward(self, source: Tensor, real: Tensor, previous: Tensor) -> Tensor:
        """Logits [batch, t, vocabulary] of the token after each of `previous` [batch, t].

        source: [batch, s] tokens; real: [batch, s], False at padding.
        """
        visible = real[:, None, None, :]
        x = self.embed(source)
        for layer in self.encoder:
            x = layer(x, visible)
        memories = self.memory(self.encoder_norm(x)).chunk(len(self.decoder), dim=2)
        y = self.embed(previous)
        for layer, memory in zip(self.decoder, memories, strict=True):
            y = layer(y, visible, memory)
        return F.linear(self.decoder_norm(y), self.embedding.weight)
