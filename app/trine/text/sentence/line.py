"""A sentence as one string. What is kept is a private-use character, and tags stand aside."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from trine.text.markup.tokens import Kind, Token

FIRST_HOLE = 0xE000  # users' own private-use characters are kept tokens, so none is in the prose
HOLE = re.compile("[\ue000-\uf8ff]")
AROUND_HOLES = re.compile(f"({HOLE.pattern})")
JOINT = re.compile(r"\s*|[^\w\s]")  # what may lie between kept tokens that travel as one


@dataclass
class Span:
    """An inline element. A tag is missing if it lies in another sentence."""

    start: int
    end: int
    opening: Token | None
    closing: Token | None = None
    children: list[Span] = field(default_factory=list)

    def descendants(self) -> Iterator[Span]:
        for child in self.children:
            yield child
            yield from child.descendants()


@dataclass(frozen=True)
class Line:
    text: str
    holes: dict[str, list[Token]]
    root: Span
    escape: Callable[[str], str]

    @classmethod
    def of(cls, tokens: list[Token]) -> Line:
        text, holes, stack = "", dict[str, list[Token]](), [Span(0, 0, None)]
        joint: list[Token] | None = None  # the prose since the last hole, if no tag came between
        for token in tokens:
            if token.kind in (Kind.KEPT, Kind.ORNAMENT):
                between = "".join(each.text for each in joint or [])
                if joint is not None and JOINT.fullmatch(between):
                    text = text.removesuffix(between)
                    holes[text[-1]] += [*joint, token]
                else:
                    text += chr(FIRST_HOLE + len(holes))
                    holes[text[-1]] = [token]
                joint = []
            elif token.kind is Kind.PROSE:
                text += token.text
                joint = None if joint is None else [*joint, token]
            elif token.kind is Kind.OPEN:
                stack.append(Span(len(text), 0, token))
                stack[-2].children.append(stack[-1])
                joint = None
            elif token.kind is Kind.CLOSE:
                if len(stack) == 1:
                    stack.insert(0, Span(0, 0, None, children=[stack[0]]))
                closed, joint = stack.pop(), None
                closed.end, closed.closing = len(text), token
            else:
                text, joint = text + " ", None
        for span in stack:
            span.end = len(text)
        escapes = (token.escape for token in tokens if token.kind is Kind.PROSE)
        return cls(text, holes, stack[0], next(escapes, str))

    def tokens(self, text: str, span: Span) -> Iterator[Token]:
        """The way back, for a translation of the text and the spans' places in it."""
        if span.opening:
            yield span.opening
        done = span.start
        for child in sorted(span.children, key=lambda child: child.start):
            yield from self._filled(text[done : child.start])
            yield from self.tokens(text, child)
            done = child.end
        yield from self._filled(text[done : span.end])
        if span.closing:
            yield span.closing

    def _filled(self, text: str) -> Iterator[Token]:
        for piece in filter(None, AROUND_HOLES.split(text)):
            yield from self.holes.get(piece) or [Token(Kind.PROSE, piece, self.escape)]
