"""What is known of the request in progress, wherever its work runs."""

from contextvars import ContextVar
from dataclasses import dataclass, field


@dataclass(slots=True)
class Visit:
    id: str
    model: str = ""  # the last one that was chosen for it
    key: str = ""  # the name of its API key
    body_bytes: int = 0
    queues: set[object] = field(default_factory=set)  # those that have admitted it


current_visit = ContextVar[Visit | None]("visit", default=None)
