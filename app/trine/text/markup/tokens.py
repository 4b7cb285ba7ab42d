"""What a text is made of. Written out in order, its tokens are the text."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from enum import Enum, auto

import regex

LETTER = regex.compile(r"\p{L}")
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}"  # scripts with no spaces between words
WORD_CHARACTER = rf"[^\W{UNSPACED}]"
DEEPEST_TAGS = 50


class Kind(Enum):
    PROSE = auto()
    KEPT = auto()  # comes out once and unchanged, wherever the sentence needs it
    ORNAMENT = auto()  # kept too, but no part of the grammar: an emoji
    OPEN = auto()  # an inline tag, which follows its words
    CLOSE = auto()
    WRAP = auto()  # a line break that means a space
    BREAK = auto()  # stays where it is, and no sentence runs across it


@dataclass(frozen=True, slots=True)
class Token:
    kind: Kind
    text: str
    escape: Callable[[str], str] = str  # from `text` to how its format spells it
    name: str = ""  # pairs OPEN with CLOSE
    opaque: bool = False  # an OPEN whose contents are not to be translated
    block: bool = False  # a tag that no sentence runs across
    sample: str = ""  # words that can take a KEPT token's place in front of the model
    numeric: bool = False  # it will be filled with a number
    ordered: bool = False  # it is filled by position, so it may not pass another such token
    branches: list[Part] | None = None  # an ICU message's own tokens, in place of `text`


@dataclass(slots=True)
class Unit:
    """A sentence. Translation replaces its tokens."""

    tokens: list[Token]
    confidence: float = 1.0
    warnings: list[str] = field(default_factory=list)


Part = Token | Unit


def render(parts: Iterable[Part]) -> str:
    return "".join(
        part.escape(part.text)
        if isinstance(part, Token) and not part.branches
        else render(_inner(part))
        for part in parts
    )


def units(parts: Iterable[Part]) -> Iterator[Unit]:
    """Every sentence, after those that it contains."""
    for part in parts:
        yield from units(_inner(part))
        if isinstance(part, Unit):
            yield part


def _inner(part: Part) -> Iterable[Part]:
    return part.tokens if isinstance(part, Unit) else part.branches or []


def has_words(token: Token) -> bool:
    return token.kind is Kind.PROSE and bool(LETTER.search(token.text))


def seal_opaque(tokens: list[Token]) -> list[Token]:
    """Turn each element such as <code> into one token, and the tags of blocks into breaks."""
    ends, open_tags = dict[int, int](), dict[str, list[int]]()
    for index, token in enumerate(tokens):
        if token.kind is Kind.OPEN:
            open_tags.setdefault(token.name, []).append(index)
        elif token.kind is Kind.CLOSE and open_tags.get(token.name):
            ends[open_tags[token.name].pop()] = index + 1
    sealed, index = list[Token](), 0
    while index < len(tokens):
        token, end = tokens[index], index + 1
        if token.opaque and index in ends:
            end = ends[index]
        elif token.opaque:  # unclosed, it ends with its block
            later = range(end, len(tokens))
            stops = (at for at in later if tokens[at].block or tokens[at].kind is Kind.BREAK)
            end = next(stops, len(tokens))
        if token.opaque or token.block:
            text = "".join(each.text for each in tokens[index:end])
            token = Token(Kind.BREAK if token.block else Kind.KEPT, text)
        sealed.append(token)
        index = end
    return sealed


def balance(tokens: Iterable[Token]) -> list[Token]:
    """Leave only tags that nest. A lone tag is kept, and so is a pair around no words."""
    done, stack, names = list[Token](), list[int](), Counter[str]()
    last_words = -1

    def abandon(index: int) -> None:
        names[done[index].name] -= 1
        done[index] = Token(Kind.KEPT, done[index].text, ordered=True)

    for token in tokens:
        if token.kind is Kind.OPEN and len(stack) < DEEPEST_TAGS:
            stack.append(len(done))
            names[token.name] += 1
        elif token.kind is Kind.CLOSE and names[token.name]:
            while done[stack[-1]].name != token.name:
                abandon(stack.pop())
            names[token.name] -= 1
            if last_words < (start := stack.pop()):
                token = _wordless([*done[start:], token])
                del done[start:]
        elif token.kind in (Kind.OPEN, Kind.CLOSE):
            token = Token(Kind.KEPT, token.text, ordered=True)
        elif has_words(token) or token.branches or token.kind is Kind.BREAK:
            last_words = len(done)
        done.append(token)
    for index in stack:
        abandon(index)
    return done


def _wordless(element: list[Token]) -> Token:
    inside, text = element[1:-1], render(element)
    if len(inside) != 1:
        return Token(
            Kind.KEPT if inside else Kind.ORNAMENT, text, ordered=any(t.ordered for t in inside)
        )
    if inside[0].kind is Kind.PROSE:
        digits = inside[0].text if inside[0].text.isdecimal() else ""
        return Token(Kind.KEPT, text, sample=digits, numeric=bool(digits))
    return replace(inside[0], text=text, escape=str)
