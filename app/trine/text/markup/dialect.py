"""How a format spells its prose."""

import html
import re
from collections.abc import Callable
from dataclasses import dataclass

NOTHING = r"(?!)"
ENTITY = r"&(?:#\d{1,7}|#[xX][0-9a-fA-F]{1,6}|[A-Za-z][A-Za-z0-9]{1,31});"


@dataclass(frozen=True)
class Dialect:
    unescape: Callable[[str], str] = str
    escape: Callable[[str], str] = str
    kept: str = ENTITY  # a pattern of what moves with the sentence, unchanged
    # A pattern of what stays in place. In plain text, line breaks and tabs are layout.
    fixed: str = r"[\t\n\v\f\r\x85\u2028\u2029]+"
    native: str = NOTHING  # a pattern of whole elements that are kept


PLAIN = Dialect()


def entity_spellings(document: str) -> dict[int, str]:
    """For `str.translate`: what a document writes as an entity comes back as that entity."""
    characters = {html.unescape(found): found for found in set(re.findall(ENTITY, document))}
    return {
        ord(character): entity
        for character, entity in sorted(characters.items())
        if len(character) == 1 and not re.fullmatch(r"[A-Za-z0-9 \n]", character)
    }
