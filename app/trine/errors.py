"""One exception family. Each message names the cause and, where there is one, the remedy."""

from collections.abc import Iterable
from itertools import islice
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import BaseModel, ValidationError


class TrineError(Exception):
    """A failure that the user can act on, shown without a traceback."""


class InvalidInput(TrineError):
    """A request, option or data file that cannot be used as it is."""


class MalformedBody(InvalidInput):
    """A request body that is not JSON."""


class TooLarge(InvalidInput):
    """Input past a stated limit."""


class UnknownModel(TrineError):
    """A model name that is not loaded."""


class Unauthorized(TrineError):
    """A request without the server's API key."""


class MissingKey(Unauthorized):
    """A request with no API key at all."""


class Overloaded(TrineError):
    """A full or closed queue; the same request may succeed after `retry_after` seconds."""

    def __init__(self, detail: str, retry_after: int = 1) -> None:
        super().__init__(detail)
        self.retry_after = retry_after


class RateLimited(Overloaded):
    """More requests than an API key is allowed."""


class DeadlineExceeded(TrineError):
    """A request that took longer than it may. Its remaining work was dropped."""


class InvalidBundle(TrineError):
    """A bundle or checkpoint that is damaged, unsupported or in the way."""


class DeviceUnavailable(TrineError):
    """CUDA was asked for and does not work."""


class HubUnavailable(TrineError):
    """A checkpoint could not be downloaded."""


def listing(names: Iterable[object], most: int = 12) -> str:
    """Join names for a message, cut short so that a wide table does not flood it."""
    shown = [str(name)[:60] for name in islice(names, most + 1)]
    return ", ".join(shown[:most]) + (", ..." if len(shown) > most else "") or "none"


def explain(error: ValidationError, most: int = 5) -> str:
    """Say what pydantic refused and where, such as `graphs[0].x: row 3 has 2 values`."""
    faults = []
    for fault in error.errors(include_input=False, include_url=False)[:most]:
        steps = (f"[{step}]" if isinstance(step, int) else f".{step[:60]}" for step in fault["loc"])
        place = "".join(steps).lstrip(".")
        message = fault["msg"].removeprefix("Value error, ")
        faults.append(f"{place}: {message}" if place else message)
    return "; ".join(faults)


def validated[Checked: BaseModel](kind: type[Checked], values: object) -> Checked:
    from pydantic import ValidationError  # `trine --help` does without it

    try:
        return kind.model_validate(values)
    except ValidationError as error:
        raise InvalidInput(explain(error)) from None
