"""The base of every request and reply, and how a model describes itself."""

import secrets
from typing import Annotated, ClassVar

from pydantic import BaseModel, ConfigDict, Field, JsonValue

from trine.choices import Device, Precision
from trine.runtime.bundle import Provenance, Task

Seed = Annotated[int, Field(ge=0, lt=2**64)]


class ModelRequest(BaseModel):
    # A misspelt option would otherwise be ignored, and give a wrong result silently.
    model_config = ConfigDict(extra="forbid")
    most_bytes: ClassVar = 256 * 2**20  # of its JSON

    model: str | None = Field(
        default=None, max_length=255, description="Needed only where several models fit."
    )


class SeededRequest(ModelRequest):
    seed: Seed | None = Field(default=None, description="Left out, one is drawn and returned.")

    def drawn_seed(self) -> int:
        return secrets.randbits(32) if self.seed is None else self.seed


class ModelReply(BaseModel):
    model: str = Field(description="The model that answered.")


class ModelSummary(BaseModel):
    name: str
    task: Task
    device: Device = Field(description="Where the model's sessions really run.")
    precision: Precision
    scores: dict[str, float] = Field(description="Measured on the exported model.")


class ModelList(BaseModel):
    models: list[ModelSummary]
    errors: dict[str, str] = Field(description="Each folder that could not be loaded, and why.")


class Example(BaseModel):
    path: str
    body: dict[str, JsonValue]


class ModelCard(ModelSummary):
    spec: dict[str, JsonValue] = Field(description="Languages, labels, features or image size.")
    provenance: Provenance
    example: Example
