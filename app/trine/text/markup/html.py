"""HTML as tokens. Each token is a slice of the source, so nothing is rewritten."""

import html
import re
from dataclasses import replace
from html.parser import HTMLParser

from trine.text.markup.dialect import NOTHING, Dialect, entity_spellings
from trine.text.markup.tokens import Kind, Token

INLINE = frozenset(
    "a abbr b bdi bdo big cite code data del dfn em font i img input ins kbd mark math q s samp "
    "small span strike strong sub sup svg time tt u var wbr".split()
)
EMPTY = frozenset("area base br col embed hr img input link meta source track wbr".split())
UNTRANSLATED = frozenset("code kbd math pre samp script style svg textarea tt var".split())

Attributes = list[tuple[str, str | None]]


def dialect(document: str) -> Dialect:
    spellings = {ord("&"): "&amp;", ord("<"): "&lt;"} | entity_spellings(document)
    return Dialect(html.unescape, lambda text: text.translate(spellings), NOTHING, NOTHING)


def tokenize(document: str) -> list[Token]:
    scanner = _Scanner(document)
    # It is never closed, since that takes quadratic time on unfinished tags. They become prose.
    scanner.feed(document)
    scanner.handle_data("")
    ends = [start for start, _ in scanner.events[1:]] + [len(document)]
    return [
        replace(token, text=document[start:end])
        for (start, token), end in zip(scanner.events, ends, strict=True)
        if start < end
    ]


class _Scanner(HTMLParser):
    """Notes where each token starts. It ends where the next one does."""

    def __init__(self, document: str) -> None:
        super().__init__()
        self.events = [(0, Token(Kind.BREAK, ""))]
        self._lines = [0, *(found.end() for found in re.finditer("\n", document))]

    def _add(self, kind: Kind, name: str = "", opaque: bool = False) -> None:
        line, column = self.getpos()
        token = Token(kind, "", name=name, opaque=opaque, block=bool(name) and name not in INLINE)
        self.events.append((self._lines[line - 1] + column, token))

    def handle_data(self, data: str) -> None:
        if self.events[-1][1].kind is not Kind.PROSE:
            self._add(Kind.PROSE)

    def handle_startendtag(self, tag: str, attrs: Attributes) -> None:
        self._add(Kind.KEPT if tag in INLINE else Kind.BREAK)

    def handle_starttag(self, tag: str, attrs: Attributes) -> None:
        if tag in EMPTY:
            return self.handle_startendtag(tag, attrs)
        given = {name: (value or "").lower() for name, value in attrs}
        opaque = (
            tag in UNTRANSLATED
            or given.get("translate") == "no"
            or "notranslate" in given.get("class", "").split()
        )
        return self._add(Kind.OPEN, tag, opaque)

    def handle_endtag(self, tag: str) -> None:
        self._add(Kind.CLOSE, tag)

    def handle_comment(self, data: str) -> None:
        self._add(Kind.ORNAMENT)

    def handle_decl(self, decl: str) -> None:
        self._add(Kind.BREAK)

    def handle_pi(self, data: str) -> None:
        self._add(Kind.BREAK)

    def parse_marked_section(self, i: int, report: bool = True) -> int:
        return self.parse_bogus_comment(i)  # as browsers do; the base class fails on `<![x`
