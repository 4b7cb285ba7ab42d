"""What every file format takes and gives."""

import json
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field

from trine.errors import InvalidInput
from trine.text.markup.reader import Source


@dataclass(frozen=True)
class File:
    name: str
    content: bytes

    @property
    def encoding(self) -> str:
        return json.detect_encoding(self.content)  # UTF-8, or UTF-16 as Xcode has long written

    @property
    def text(self) -> str:
        try:
            return self.content.decode(self.encoding)
        except UnicodeDecodeError as error:
            raise self.fault(f"byte {error.start} is not UTF-8; save the file as UTF-8") from None

    @property
    def unix_text(self) -> str:
        return self.text.replace("\r\n", "\n").replace("\r", "\n")

    def like(self, unix_text: str) -> bytes:
        """A text in this file's encoding and line ends."""
        text = unix_text.replace("\n", "\r\n") if "\r\n" in self.text else unix_text
        return text.encode(self.encoding, errors="backslashreplace")

    def fault(self, cause: object) -> InvalidInput:
        return InvalidInput(f"{self.name}: {cause}")


@dataclass(frozen=True)
class Order:
    file: File
    existing: File | None  # an earlier translation, which may hold the user's edits
    source: str
    target: str


@dataclass(frozen=True)
class Entry:
    key: str
    source: Source
    store: Callable[[str], object]


@dataclass
class Work:
    """Store each entry's translation, and then write."""

    write: Callable[[], bytes]
    entries: list[Entry] = field(default_factory=list)
    kept: int = 0  # translations that were there already
    grown: bool = False  # whether it gained something, even if that needs no translation
    changed: dict[str, str] = field(default_factory=dict)  # by key: kept, for another source


def interleaved[Item](
    existing: Sequence[Item], wanted: Sequence[Item], key: Callable[[Item], Hashable]
) -> list[Item]:
    """All that exists, in order, with each missing item after the one it follows in `wanted`."""
    present, after, anchor = set(map(key, existing)), defaultdict[Hashable, list[Item]](list), None
    for item in wanted:
        if key(item) in present:
            anchor = (key(item),)
        else:
            after[anchor].append(item)
    return after[None] + [new for old in existing for new in (old, *after.pop((key(old),), []))]
