"""From a text in some format to its tokens."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

from trine.text.markup import html, icu, markdown
from trine.text.markup.dialect import PLAIN, Dialect
from trine.text.markup.glossary import Glossary
from trine.text.markup.placeholders import Protector
from trine.text.markup.tokens import Kind, Token, balance, seal_opaque

Format = Literal["text", "html", "markdown"]


@dataclass(frozen=True)
class Source:
    """A text, split only at its format's own syntax."""

    tokens: list[Token]
    dialect: Dialect = PLAIN
    count: int | None = None  # a number that calls for the plural form that is wanted
    embedded: Dialect = PLAIN  # of HTML within Markdown

    @classmethod
    def read(cls, text: str, format: Format = "text", count: int | None = None) -> Source:
        if format == "text":
            return cls([Token(Kind.PROSE, text)], count=count)
        if format == "html":
            return cls(html.tokenize(text), html.dialect(text))
        return cls(markdown.tokenize(text), markdown.dialect(text), embedded=html.dialect(text))

    def keeping(self, tags: frozenset[str]) -> Source:
        """With what these elements hold left as it is."""
        if not tags:
            return self
        tokens = [
            replace(each, opaque=True) if each.kind is Kind.OPEN and each.name in tags else each
            for each in self.tokens
        ]
        return replace(self, tokens=tokens)

    def protected(self, target: str, glossary: Glossary) -> list[Token]:
        def protect(token: Token) -> Iterable[Token]:
            if token.kind is not Kind.PROSE:
                return [token]
            dialect = self.embedded if token.name == markdown.IN_HTML else self.dialect
            return Protector(dialect, target)(token.text)

        tokens = [
            final
            for token in _whole_messages(seal_opaque(self.tokens))
            for found in protect(token)
            for final in glossary.apply(found)
        ]
        if self.count is not None:
            slots = [at for at, token in enumerate(tokens) if token.numeric] or [
                at
                for at, token in enumerate(tokens)
                if token.kind is Kind.KEPT and token.text.startswith(("%", "{"))
            ]
            for at in slots[:1]:
                tokens[at] = replace(tokens[at], sample=str(self.count), numeric=True)
        return balance(tokens)


def _whole_messages(tokens: list[Token]) -> list[Token]:
    """Rejoin an ICU message that inline markup has cut up, so that its syntax is seen whole."""
    joined, waiting, depth = list[Token](), list[Token](), 0
    for token in tokens:
        if not waiting and not (token.kind is Kind.PROSE and icu.HEAD.search(token.text)):
            joined.append(token)
            continue
        waiting.append(token)
        depth += token.text.count("{") - token.text.count("}")
        if token.kind is Kind.BREAK:
            joined += waiting
            waiting, depth = [], 0
        elif depth <= 0:
            joined.append(Token(Kind.PROSE, "".join(each.text for each in waiting)))
            waiting, depth = [], 0
    return joined + waiting
