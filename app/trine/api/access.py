"""API keys, and each one's rate limit."""

import hashlib
import hmac
import math
import time
from dataclasses import dataclass, field

from trine.errors import MissingKey, RateLimited, Unauthorized
from trine.settings import Key, Settings


@dataclass
class Holder:
    """A token bucket: a minute's requests may come at once, and then as they are earned."""

    name: str
    per_minute: int | None
    characters: int = 0  # translated for DeepL's clients, who ask for their usage
    spent: float = 0.0
    at: float = field(default_factory=time.monotonic)

    def charge(self, now: float) -> None:
        if not self.per_minute:
            return
        rate = self.per_minute / 60
        self.spent, self.at = max(0, self.spent - (now - self.at) * rate), now
        if (over := self.spent + 1 - self.per_minute) > 0:
            wait = math.ceil(over / rate)
            limit = f"{self.per_minute:,} requests a minute"
            raise RateLimited(f"over this key's limit of {limit}; try again in {wait} s", wait)
        self.spent += 1


class Access:
    def __init__(self, settings: Settings) -> None:
        keys = list(settings.api_keys.items())
        if settings.api_key:
            keys.append(("default", Key(key=settings.api_key)))
        self._holders = [
            (
                _digest(each.key.get_secret_value()),
                Holder(name, each.rate_limit or settings.rate_limit),
            )
            for name, each in keys
        ]
        self._anybody = Holder("", settings.rate_limit)

    def admit(self, key: str | None, how: str) -> Holder:
        """`how` tells a client where the key belongs."""
        holder = self._holder_of(key, how) if self._holders else self._anybody
        holder.charge(time.monotonic())
        return holder

    def _holder_of(self, key: str | None, how: str) -> Holder:
        if not key:
            raise MissingKey(f"send the server's API key as {how}")
        # Digests are equally long, and all are compared, so the time tells nothing of any key.
        given = _digest(key)
        matches = [holder for each, holder in self._holders if hmac.compare_digest(given, each)]
        if not matches:
            raise Unauthorized(f"the API key is not one of this server's; send it as {how}")
        return matches[0]


def _digest(key: str) -> bytes:
    return hashlib.sha256(key.encode(errors="backslashreplace")).digest()
