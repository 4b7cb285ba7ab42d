"""Terms whose translation is given."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

import regex

from trine.text.markup.tokens import WORD_CHARACTER, Kind, Token

WORD = regex.compile(rf"{WORD_CHARACTER}+|\S")


@dataclass(slots=True)
class _Node:
    following: dict[str, _Node] = field(default_factory=dict)
    terms: dict[str, str] = field(default_factory=dict)


class Glossary:
    """Matches whole words, longest term first. A term in small letters matches in any case."""

    def __init__(self, terms: Mapping[str, str]) -> None:
        self._root = _Node()
        for term, translation in terms.items():
            node = self._root
            for word in WORD.findall(term):
                node = node.following.setdefault(word.casefold(), _Node())
            node.terms[" ".join(term.split())] = translation

    def apply(self, token: Token) -> Iterator[Token]:
        if token.branches:
            inner = [each for each in token.branches if isinstance(each, Token)]
            yield replace(token, branches=[new for each in inner for new in self.apply(each)])
            return
        whole_word = token.kind is Kind.KEPT and token.sample == token.text  # such as `iPhone`
        if not self._root.following or not (token.kind is Kind.PROSE or whole_word):
            yield token
            return
        words, done = list(WORD.finditer(token.text)), 0
        for index, word in enumerate(words):
            if word.start() >= done and (found := self._longest(words, index)):
                end, translation = found
                if whole_word and end - word.start() < len(token.text):
                    break
                if word.start() > done:
                    yield replace(token, text=token.text[done : word.start()])
                yield Token(Kind.KEPT, translation, token.escape, sample=translation)
                done = end
        if done < len(token.text):
            yield replace(token, text=token.text[done:])

    def _longest(self, words: list[regex.Match[str]], first: int) -> tuple[int, str] | None:
        node, best = self._root, None
        for index in range(first, len(words)):
            if (word := words[index][0].casefold()) not in node.following:
                break
            node, end = node.following[word], words[index].end()
            written = " ".join(words[first].string[words[first].start() : end].split())
            if (translation := _translation(node.terms, written)) is not None:
                best = end, translation
        return best


def _translation(terms: dict[str, str], written: str) -> str | None:
    if written in terms:
        return terms[written]
    for term, translation in terms.items():
        if term == written.lower() or term.upper() == written:
            return (
                translation[0].upper() + translation[1:] if translation.islower() else translation
            )
    return None
