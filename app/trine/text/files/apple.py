"""Apple's .strings files."""

import re
from dataclasses import dataclass
from functools import partial

import openstep_plist

from trine.text.files.work import Entry, File, Order, Work, interleaved
from trine.text.markup.reader import Source

# The library reads keys and values. This finds where they lie, so that all else stays as it is.
SPACE = r"(?:\s++|//[^\n]*+|/\*(?:[^*]|\*(?!/))*+\*/)*+"
STRING = r'"(?:[^"\\]|\\.)*+"|[\w.$/:-]++'
STATEMENT = re.compile(
    rf"({SPACE}({STRING}){SPACE}={SPACE})({STRING})({SPACE};(?:[ \t]*//[^\n]*)?)", re.DOTALL
)


@dataclass
class Statement:
    key: str
    value: str
    before: str
    literal: str
    after: str

    def set(self, text: str) -> None:
        escaped = re.sub(r'["\\]', r"\\\g<0>", text)
        self.literal = '"' + escaped.translate({10: r"\n", 13: r"\r", 9: r"\t"}) + '"'


def read(order: Order) -> Work:
    base, (source, rest) = order.existing or order.file, _load(order.file)
    existing, rest = _load(base) if order.existing else ([], rest)
    out = interleaved(existing, source, lambda each: each.key)

    def write() -> bytes:
        blocks = [each.before + each.literal + each.after for each in out]
        joined = "".join(x if not at or x[0].isspace() else f"\n{x}" for at, x in enumerate(blocks))
        return base.like(joined + rest)

    work, values = (
        Work(write, grown=len(out) > len(existing)),
        {each.key: each.value for each in source},
    )
    kept = {each.key for each in existing if each.value}
    for each in out:
        if each.key in kept:
            work.kept += each.key in values
        elif text := each.value or values.get(each.key):
            work.entries.append(Entry(each.key, Source.read(text), partial(Statement.set, each)))
    return work


def _load(file: File) -> tuple[list[Statement], str]:
    text, statements, at = file.unix_text, [], 0
    while found := STATEMENT.match(text, at):
        try:
            key, value = (openstep_plist.loads(found[group]) for group in (2, 3))
            value.encode()
        except openstep_plist.ParseError, UnicodeError:
            break
        statements.append(Statement(key, value, found[1], found[3], found[4]))
        at = found.end()
    if (space := re.compile(SPACE).match(text, at)) and space.end() < len(text):
        line = text.count("\n", 0, space.end()) + 1
        raise file.fault(f'line {line} should be "key" = "value";')
    return statements, text[at:]
