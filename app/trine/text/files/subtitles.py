"""SubRip subtitles."""

import re
from bisect import bisect_right
from functools import partial

import srt

from trine.text.files.work import Entry, File, Order, Work
from trine.text.markup.dialect import Dialect
from trine.text.markup.reader import Source
from trine.text.markup.tokens import Kind, Token

# A line break is only wrapping, unless another speaker's dash follows it.
SPEAKER = r"\n(?=(?:<[^<>]{1,60}>)?[-–—♪])"
DIALECT = Dialect(fixed=rf"{SPEAKER}|\{{\\[^{{}}]{{1,100}}\}}")


def read(order: Order) -> Work:
    base, source = order.existing or order.file, _load(order.file)
    out = _load(base) if order.existing else []
    work = Work(lambda: base.like(srt.compose(out, reindex=False, strict=False)))
    # With as many cues as the source, a translation may have been timed anew.
    pairs = list(zip(source, out, strict=True)) if len(out) == len(source) else _paired(source, out)
    for cue, own in pairs:
        if own is not cue and own.content.strip():
            work.kept += 1
        else:
            text = Source([Token(Kind.PROSE, cue.content)], DIALECT)
            store = partial(_store, own, cue.content.count("\n"))
            work.entries.append(Entry(f"{cue.index} at {cue.start}", text, store))
    return work


def _paired(
    source: list[srt.Subtitle], out: list[srt.Subtitle]
) -> list[tuple[srt.Subtitle, srt.Subtitle]]:
    """Each cue with the one that is on screen at its middle. Adds those that have none."""
    shown, pairs = sorted(out, key=lambda cue: cue.start), []
    for cue in source:
        middle = (cue.start + cue.end) / 2
        at = bisect_right(shown, middle, key=lambda each: each.start)
        pairs.append((cue, shown[at - 1] if at and shown[at - 1].end >= middle else cue))
    out += [cue for cue, own in pairs if own is cue]
    if shown and len(out) > len(shown):
        out.sort(key=lambda cue: cue.start)
        for index, cue in enumerate(out, start=1):
            cue.index = index
    return pairs


def _store(cue: srt.Subtitle, breaks: int, text: str) -> None:
    """Wrap to as many lines as the source had."""
    for _ in range(min(breaks, 4) - text.count("\n")):
        line = max(text.split("\n"), key=len)
        spaces = [
            each.start() for each in re.finditer(r"<[^<>]*>|\{[^{}]*\}| ", line) if each[0] == " "
        ]
        if spaces:
            at = min(spaces, key=lambda space: abs(2 * space - len(line)))
            text = text.replace(line, f"{line[:at]}\n{line[at + 1 :]}", 1)
    cue.content = text


def _load(file: File) -> list[srt.Subtitle]:
    text = re.sub(r"[ \t]+(?=\n)", "", file.unix_text)
    try:
        cues = list(srt.parse(text))
    except srt.SRTParseError as error:
        line = text.count("\n", 0, error.expected_start) + 1
        raise file.fault(f"line {line} is no SubRip cue: {error.unmatched_content!r:.60}") from None
    except (ValueError, OverflowError) as error:
        raise file.fault(f"has a bad time: {error}") from None
    for index, cue in enumerate(cues, start=1):
        cue.index, cue.content = cue.index or index, cue.content.strip("\n")
        if re.search(r"(?m)^\s*\d\S* *--?> *\d", cue.content):  # a damaged time is read as text
            raise file.fault(f"the cue after number {cue.index} has a bad time")
    return cues
