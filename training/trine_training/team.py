"""The processes that `torchrun` starts for one run. Without it, a team has one member."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from typing import Self

import torch
from torch import Tensor, distributed, nn
from torch.nn.parallel import DistributedDataParallel

from trine.runtime.cpus import usable_cpus

PATIENCE = timedelta(days=1)  # the others wait while the leader's teacher translates


@dataclass(frozen=True)
class Team:
    rank: int = 0
    size: int = 1
    on_this_machine: int = 1

    @classmethod
    def assemble(cls, *, cuda: bool) -> Self:
        if int(os.environ.get("WORLD_SIZE", 1)) == 1 or "LOCAL_RANK" not in os.environ:
            return cls()
        if cuda:
            torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
        distributed.init_process_group("cpu:gloo,cuda:nccl" if cuda else "gloo", timeout=PATIENCE)
        local = int(os.environ.get("LOCAL_WORLD_SIZE", 1))
        return cls(distributed.get_rank(), distributed.get_world_size(), local)

    @property
    def leads(self) -> bool:
        """The leader keeps the time, validates, and writes every file."""
        return self.rank == 0

    @property
    def threads(self) -> int:
        return max(1, usable_cpus() // self.on_this_machine)

    def leaders(self, value: float) -> float:
        """The leader's value. Each member waits here for it."""
        if self.size == 1:
            return value
        shared = torch.tensor(value, dtype=torch.float64)
        distributed.broadcast(shared, src=0)
        return shared.item()

    def averaging(
        self, learner: nn.Module, loss: Callable[[int], Tensor]
    ) -> Callable[[int], Tensor]:
        """The same loss, whose backward pass leaves the mean of all members' gradients."""
        if self.size == 1:
            return loss
        return DistributedDataParallel(_Loss(learner, loss), forward_sync_buffers=False)

    def dismiss(self) -> None:
        """Only the leader returns."""
        if self.size > 1:
            distributed.barrier()
            distributed.destroy_process_group()
        if not self.leads:
            raise SystemExit


class _Loss(nn.Module):
    def __init__(self, learner: nn.Module, loss: Callable[[int], Tensor]) -> None:
        super().__init__()
        self.learner, self.loss = learner, loss

    def forward(self, batch: int) -> Tensor:
        return self.loss(batch)
