"""Cross-entropy of the next tokens. The output layer is half of a small network's work."""

import torch
from torch import Tensor
from torch.nn import functional as F

from trine_training.text.batches import PADDING, Batch
from trine_training.text.transformer import TextNetwork

LOGITS_IN_A_CHUNK = 2**21


def summed_loss(network: TextNetwork, batch: Batch, smoothing: float = 0.0) -> Tensor:
    source, target = batch
    hidden, wanted = network.hidden(source, target[:, :-1]).flatten(0, 1), target[:, 1:].flatten()
    table, bias = network.output_layer
    if hidden.is_cuda or torch.is_autocast_enabled("cpu") or (smoothing and bias is not None):
        logits = F.linear(hidden, table, bias)
        return F.cross_entropy(
            logits, wanted, ignore_index=PADDING, reduction="sum", label_smoothing=smoothing
        )
    # Chunks stay in the CPU's cache, which halves the time. They know no smoothing, but
    # (1 − ε)·CE + ε·CE_uniform = CE + ε·h·(E[y] − mean E).
    hidden, wanted = hidden[wanted != PADDING], wanted[wanted != PADDING]
    chunks = torch.nn.LinearCrossEntropyOptions(
        batch_chunk_size=max(256, LOGITS_IN_A_CHUNK // len(table))
    )
    loss = F.linear_cross_entropy(
        hidden, table, wanted, linear_bias=bias, reduction="sum", options=chunks
    )
    if not smoothing:
        return loss
    return loss + smoothing * (hidden * (F.embedding(wanted, table) - table.mean(0))).sum()


def consistent_loss(network: TextNetwork, batch: Batch, smoothing: float, weight: float) -> Tensor:
    """R-Drop (Liang et al. 2021): two passes with their own dropout, pulled towards each other.

    The mean of their losses + weight·(KL(p‖q) + KL(q‖p)) / 2.
    """
    source, target = (each.repeat(2, 1) for each in batch)
    log_probs = network(source, target[:, :-1]).flatten(0, 1).log_softmax(1)
    p, q = log_probs.chunk(2)
    mean, wanted = (p + q) / 2, batch[1][:, 1:].flatten()
    right = mean.gather(1, wanted.clamp(min=0)[:, None])[:, 0]
    apart = ((p.exp() - q.exp()) * (p - q)).sum(1) / 2
    each: Tensor = weight * apart - (1 - smoothing) * right - smoothing * mean.mean(1)
    return (each * (wanted != PADDING)).sum()
