"""ICU's plural and select messages: `{n, plural, one {# file} other {# files}}`."""

import re
from typing import NamedTuple

from trine.text.plurals import categories

HEAD = re.compile(r"\{\s*[\w.]+\s*,\s*(plural|select|selectordinal)\s*,(?:\s*offset:\s*\d+)?")
SELECTOR = re.compile(r"(\s*)(=?[\w.-]+)\s*\{")
SOME = 7


class Branch(NamedTuple):
    syntax: str  # what comes before the text
    text: str
    number: int | None  # one that selects this branch


def matching_braces(text: str) -> dict[int, int]:
    partners, waiting = {}, []
    for found in re.finditer("[{}]", text):
        if found[0] == "{":
            waiting.append(found.start())
        elif waiting:
            partners[waiting.pop()] = found.start()
    return partners


def read(text: str, start: int, end: int, target: str) -> list[Branch] | None:
    """The message at text[start:end], if it is one, with the plural forms that `target` needs."""
    if not (head := HEAD.match(text, start, end)):
        return None
    body = text[head.end() : end]
    partners, found, at = matching_braces(body), [], 0
    while (selector := SELECTOR.match(body, at)) and selector.end() - 1 in partners:
        at = partners[selector.end() - 1] + 1
        found.append((selector, body[selector.end() : at - 1]))
    if not found or body[at:].strip() != "}":
        return None
    numbers = categories(target) if head[1] == "plural" else {}
    given = {selector[2] for selector, _ in found}
    branches, before = [], head[0]
    for selector, words in found:
        name = selector[2]
        for missing, number in numbers.items() if name == "other" else []:
            # `other` stands in for forms that only millions reach, and for a `one` left out.
            if number and missing not in given | {"one"}:
                branches.append(Branch(f"{before}{selector[1]}{missing} {{", words, number))
                before = "}"
        number = 1 if name in ("one", "=1") else numbers.get(name) or SOME
        branches.append(
            Branch(before + selector[0], words, None if head[1] == "select" else number)
        )
        before = "}"
    return [*branches, Branch(before + body[at:], "", None)]
