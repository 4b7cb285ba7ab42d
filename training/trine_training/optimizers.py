"""AdamW, SGD, and Muon for a network's hidden matrices."""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import SGD, AdamW, Optimizer

from trine_training.recipe import OptimizerName, Tuning

NEWTON_SCHULZ = 3.4445, -4.7750, 2.0315  # Jordan et al. 2024
MOMENTUM = 0.95
NARROWEST_MATRIX = 16


def optimizers_for(learner: nn.Module, name: OptimizerName, tuning: Tuning) -> list[Optimizer]:
    """Between them, they update each parameter once."""
    parameters = [each for each in learner.parameters() if each.requires_grad]
    if name == "sgd":  # it adds its decay to the gradient, where AdamW's would swamp the loss
        return [SGD(parameters, momentum=0.9, nesterov=True)]
    tables = {each.weight for each in learner.modules() if isinstance(each, nn.Embedding)}
    hidden = dict.fromkeys(
        p
        for p in parameters
        if name == "muon" and p.ndim > 1 and p not in tables
        if min(p.flatten(1).shape) >= NARROWEST_MATRIX
    )
    rest = [p for p in parameters if p not in hidden]
    groups = [  # gains and biases do not decay
        {"params": [p for p in rest if p.ndim > 1], "weight_decay": tuning.weight_decay},
        {"params": [p for p in rest if p.ndim <= 1], "weight_decay": 0.0},
    ]
    adam = AdamW(groups, betas=tuning.betas, fused=True)
    return [adam, Muon(list(hidden), tuning.weight_decay)] if hidden else [adam]


def orthogonalised(x: Tensor) -> Tensor:
    """About U·Vᵀ for each x = U·S·Vᵀ of [count, rows, columns], with rows ≤ columns."""
    a, b, c = NEWTON_SCHULZ
    x = x / x.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x


class Muon(Optimizer):
    """Nesterov momentum, orthogonalised, and scaled to the size of AdamW's steps (Liu et al. 2025).

    PyTorch's own takes no convolutions, and works one matrix at a time in bfloat16, which most CPUs
    only emulate.
    """

    def __init__(self, matrices: list[nn.Parameter], weight_decay: float) -> None:
        super().__init__(matrices, {"lr": 0.0, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (group,) = self.param_groups
        alike = defaultdict[tuple[int, ...], list[Any]](list)
        for each in group["params"]:
            if each.grad is not None:
                alike[each.shape].append(each)
        for shape, matrices in alike.items():
            gradients = torch.stack([each.grad for each in matrices]).flatten(2)
            state = self.state[matrices[0]]  # holds the momentum of all of them
            if not state:
                state["momentum"] = torch.zeros_like(gradients)
            x = gradients.lerp(state["momentum"].lerp_(gradients, 1 - MOMENTUM), MOMENTUM)
            x = x.bfloat16() if x.is_cuda else x
            x = orthogonalised(x.mT).mT if x.shape[1] > x.shape[2] else orthogonalised(x)
            rate = group["lr"] * 0.2 * max(x.shape[1:]) ** 0.5
            torch._foreach_mul_(matrices, 1 - group["lr"] * group["weight_decay"])
            torch._foreach_add_(matrices, x.float().reshape(-1, *shape).unbind(), alpha=-rate)
