"""Models leave words in capitals untranslated, so they get small letters, and capitals after."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import regex

from trine.text.markup.tokens import Kind, Token

CAPITALS = "capitals"  # the name of a tag that has no text
RUN = regex.compile(r"\b\p{Lu}[\p{Lu}'’]++(?:[ ,]++\p{Lu}[\p{Lu}'’]*+\b)*+\b")
OPEN, CLOSE = (Token(kind, "", name=CAPITALS) for kind in (Kind.OPEN, Kind.CLOSE))


def sentence_case(text: str, first: bool = True) -> str:
    text = regex.sub(r"\bi\b(?=$|[ '’])", "I", text.lower())
    return regex.sub(r"^\W*\w", lambda found: found[0].upper(), text) if first else text


def calmed(tokens: list[Token], is_word: Callable[[str], bool]) -> list[Token]:
    """Put each stretch of capitals between tags. Within other text, acronyms are left alone."""
    prose = "".join(token.text for token in tokens if token.kind is Kind.PROSE)
    if prose.isupper() and sum(map(str.isupper, prose)) > 1:
        first = next(token for token in tokens if token.kind not in (Kind.OPEN, Kind.CLOSE))
        lowered = [
            replace(token, text=sentence_case(token.text, token is first))
            if token.kind is Kind.PROSE
            else token
            for token in tokens
        ]
        return [OPEN, *lowered, CLOSE]
    if not RUN.search(prose):
        return tokens
    return [new for at, token in enumerate(tokens) for new in _runs(token, not at, is_word)]


def _runs(token: Token, first: bool, is_word: Callable[[str], bool]) -> Iterator[Token]:
    done = 0
    for run in RUN.finditer(token.text) if token.kind is Kind.PROSE else []:
        words = regex.findall(r"\w+", run[0])
        if any(len(word) > 3 and is_word(word.lower()) for word in words):
            yield replace(token, text=token.text[done : run.start()])
            calm = replace(token, text=sentence_case(run[0], first and not run.start()))
            yield from (OPEN, calm, CLOSE)
            done = run.end()
    yield replace(token, text=token.text[done:]) if done else token


def shouted(tokens: list[Token], language: str) -> list[Token]:
    result, loud = [], False
    for token in tokens:
        if token is OPEN or token is CLOSE:
            loud = token is OPEN
        elif loud and token.kind is Kind.PROSE:
            text = token.text.replace("i", "İ") if language in ("tr", "az") else token.text
            result.append(replace(token, text=text.upper()))
        else:
            result.append(token)
    return result
