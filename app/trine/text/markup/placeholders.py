"""Finds what must not be translated within prose: placeholders, addresses, code and emoji."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache

import regex

from trine.text.markup import icu
from trine.text.markup.dialect import PLAIN, Dialect
from trine.text.markup.tokens import WORD_CHARACTER, Kind, Token, balance

LONGEST_BRACES = 300
DEEPEST_MESSAGE = 10
NUMBER_NAMES = regex.compile(r"(?i)count|(?<![a-z])(n|num|number|total|amount|qty)(?![a-z])|^#$")
HALF_OF_A_PAIR = regex.compile(r"^<(?:[be]pt|[be]x|[se]c|it)\b|\"(?:START|CLOSE)_")  # in XLIFF

# Every repeat is bounded or starts only where its run does, so a search takes linear time.
PATTERNS = {
    "fixed": r"\{%.{0,500}?%\}|\{\{\s?else\s?\}\}|```(?s:.){0,5000}?```|\\[nrt]",
    "tag": r"<(?P<closes>/)?(?P<name>[A-Za-z\d][\w:.-]{0,40}+)"
    r"(?:\s++[\w:-]{1,40}+=[^<>]{0,2000}+|\s?/?)>"
    r"|&lt;(?P<closes>/)?(?P<name>[A-Za-z\d][\w:.-]{0,40}+)"
    r"(?:\s[\w:-]{1,40}+=(?:(?!&[lg]t;)[^<>]){0,2000}+|\s?/?)(?:&gt;|>)"
    r"|\{\{(?:[#^]|(?P<closes>/))\s?(?P<name>[\w.]{1,60}+)[^{}]{0,200}+\}\}",
    "address": r"(?:(?<![\w+.-])[A-Za-z][A-Za-z+.-]{1,20}+://|\bwww\.|\bmailto:)"
    r"(?:[^\s<>\"“”«»()\[\]。，、]|\([^\s()]{0,200}+\))+(?<![.,;:!?'’*])"
    r"|(?<![\w.+%-])[\w.+-]++@[\w-]++(?:\.[\w-]++)++",
    "braces": r"[$%#]?\{",
    "variable": r"%[A-Za-z_]\w{2,40}+%(?![\w%])|%#@\w{1,60}+@|%%|<%.{0,300}?%>|%<\w{1,60}+>\w?"
    r"|\$t\([^()]{1,200}+\)|\$[A-Za-z_]\w*+(?:\$|(?:\.[a-z_]\w*+)++)?"
    r"|\$\d(?![\w,.]?\d|\w| (?:[mb]|tr)illion)"
    r"|\\\([\w.]{1,60}+\)|\[\[[^\[\]]{1,100}+\]\]|(?<![\w:]):[a-z_]\w++:?",
    "printf": r"(?:(?<!\d)%|%(?![a-z]{2}))(?P<numbered>\d{1,3}\$|\([^()\s]{1,60}\))?[-+#0']{0,4}"
    r"(?:\d{1,3}|\*)?(?:\.(?:\d{1,3}|\*))?(?:(?:hh?|ll?|[Lqjzt])(?=[diuxXfg]))?[A-Za-z@](?<!%L)"
    r"|(?<!\d)%L?(?P<numbered>\d{1,2})",
    "code": r"`[^`\n]{1,500}+`|(?<![\w-])--[a-z][\w-]*+|(?<![\w@#&])[@#][A-Za-z_]\w++"
    r"|(?<![^\s(\"'])(?:(?:~|\.{1,2})?/|[A-Z]:\\)[\w.](?:[\w.\\/-]*[\w\\/])?"
    r"|\b(?:Ctrl|Cmd|Alt|Shift)(?:\+\w++)++|(?<![\w.])[\w.]++\((?:\)|[\w.]{1,40}+[,=][^()]{0,80}+\))"
    rf"|(?<!{WORD_CHARACTER}){WORD_CHARACTER}{{60,}}+",
    # File and host names, and identifiers. A model can mostly copy these.
    "identifier": r"(?<![\w./-])[\w-]{2,}+(?:/[\w-]++)*+(?:\.[a-z][a-z\d]{1,9}+)++(?!\w)"
    r"(?:/[\w/?=&#.%-]*[\w/])?|\b[A-Za-z\d]*+_++[A-Za-z\d]\w*+|\b[A-Z]*+[a-z]++[A-Z][A-Za-z\d]*+\b",
    "emoji": r"(?:(?=[\p{Extended_Pictographic}\p{Regional_Indicator}\p{Emoji_Modifier}\p{Co}]"
    r"|[\d#*]\ufe0f?\u20e3)\X)++",
}
# Each pattern's match holds one of these.
UNUSUAL = re.compile(
    r"""[^A-Za-z\d .,;:!?'"()À-ɏ–—‘’“”„«»€£-]"""
    r"""|[.:][a-z]|[a-z][A-Z]|\w\(|\.\(|--|www\.|mailto:|\b\w{60}"""
)


@cache
def _finder(kept: str, fixed: str, native: str) -> regex.Pattern[str]:
    patterns = {"layout": fixed, "native": native, **PATTERNS, "kept": kept}
    return regex.compile("|".join(f"(?P<{name}>{each})" for name, each in patterns.items()))


@dataclass(frozen=True)
class Protector:
    dialect: Dialect
    target: str  # its plural forms are added to ICU messages
    depth: int = 0  # within ICU messages
    count: int | None = None  # what `#` stands for, within a plural's branch

    def __call__(self, text: str) -> Iterator[Token]:
        """text: prose as its format spells it, so that what is kept is kept byte for byte."""
        kept = self.dialect.kept + ("" if self.count is None else "|#")
        if self.dialect is PLAIN and not UNUSUAL.search(text):  # ten times faster, for most prose
            yield from self._prose(text)
            return
        finder, done, at = _finder(kept, self.dialect.fixed, self.dialect.native), 0, 0
        partners = icu.matching_braces(text) if "{" in text else {}
        while found := finder.search(text, at):
            at = found.end()
            if found["braces"]:
                at = partners.get(at - 1, at - 1) + 1
                if not (token := self._braces(text, found.start(), at)):
                    at = found.end()
                    continue
            else:
                token = self._token(found)
            yield from self._prose(text[done : found.start()])
            yield token
            done = at
        yield from self._prose(text[done:])

    def _prose(self, text: str) -> list[Token]:
        return [Token(Kind.PROSE, self.dialect.unescape(text), self.dialect.escape)] if text else []

    def _token(self, found: regex.Match[str]) -> Token:
        text = found[0]
        if found["layout"] or found["fixed"] or (found["name"] or "").lower() == "br":
            return Token(Kind.BREAK, text)
        if found["native"] or text.endswith(("/>", "/&gt;")):
            paired = bool(HALF_OF_A_PAIR.search(text))
            return Token(Kind.KEPT, text, numeric="%d" in text or "$d" in text, ordered=paired)
        if found["tag"]:
            return Token(Kind.CLOSE if found["closes"] else Kind.OPEN, text, name=found["name"])
        if found["printf"]:
            numeric = text[-1] in "diufn" or bool(NUMBER_NAMES.search(text))
            return Token(Kind.KEPT, text, numeric=numeric, ordered=not found["numbered"])
        if text == "#" and self.count is not None:
            return Token(Kind.KEPT, text, sample=str(self.count), numeric=True)
        if found["variable"]:
            return Token(Kind.KEPT, text, numeric=bool(NUMBER_NAMES.search(text)))
        kind = Kind.ORNAMENT if found["emoji"] else Kind.KEPT
        return Token(kind, text, sample=text if found["identifier"] else "")

    def _braces(self, text: str, start: int, end: int) -> Token | None:
        if self.depth < DEEPEST_MESSAGE and (message := icu.read(text, start, end, self.target)):
            tokens: list[Token] = []
            for syntax, branch, count in message:
                inner = replace(self, depth=self.depth + 1, count=count or self.count)
                tokens += [Token(Kind.BREAK, syntax), *balance(inner(branch))]
            return Token(Kind.KEPT, "", branches=[*tokens])
        if end - start > LONGEST_BRACES:
            return None
        text = text[start:end]
        ordered = text == "{}" or text.startswith(("{:", "{!")) or text == "{"
        return Token(Kind.KEPT, text, numeric=bool(NUMBER_NAMES.search(text)), ordered=ordered)
