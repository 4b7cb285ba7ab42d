"""What every loaded model offers."""

from abc import ABC, abstractmethod

from trine.choices import Device, Precision
from trine.runtime.bundle import BUNDLED, Bundle
from trine.runtime.queues import AnyQueue
from trine.runtime.schemas import Example, ModelCard, ModelSummary


class Model(ABC):
    """A bundle with its sessions open, warmed up, and its workers waiting."""

    queue: AnyQueue
    device: Device
    precision: Precision = "fp32"

    def __init__(self, bundle: Bundle) -> None:
        self.name = bundle.name
        self.manifest = bundle.manifest
        self.bundled = bundle.folder.parent == BUNDLED

    @abstractmethod
    def example(self) -> Example:
        """A request that this model answers."""

    def summary(self) -> ModelSummary:
        return ModelSummary(
            name=self.name,
            task=self.manifest.task,
            device=self.device,
            precision=self.precision,
            scores=self.manifest.scores,
        )

    def card(self) -> ModelCard:
        return ModelCard(
            **dict(self.summary()),
            spec=self.manifest.spec,
            provenance=self.manifest.provenance,
            example=self.example(),
        )

    @property
    def queues(self) -> list[AnyQueue]:
        return [self.queue]

    def close(self) -> None:
        for queue in self.queues:
            queue.close()
