"""The ways in which a model's output goes wrong."""

import regex

COPIED = "copied: a sentence came back as it went in"
LOOPING = "looping: the model repeated itself, and was stopped"
SHORT = "short: a sentence's translation is suspiciously short"
IN_PIECES = "pieces: a sentence was translated in pieces, to keep its placeholders or tags in order"
REPLACED = "placeholder: the model dropped or doubled one, and it was put back by its position"

REPEATS = regex.compile(r"(?i)(.{1,60}?)\1{3,}+")


def longest_repeat(text: str) -> int:
    """How often a phrase stands in a row, if four times or more."""
    found = REPEATS.finditer(text + " ")
    return max((len(each[0]) // len(each[1]) for each in found if _is_phrase(each)), default=0)


def _is_phrase(found: regex.Match[str]) -> bool:
    return not found[0].strip().isdigit() or len(found[0]) > 20  # 10000 is a number


def loops(source: str, translation: str) -> bool:
    return (repeats := longest_repeat(translation)) > 0 and repeats > longest_repeat(source) + 1


def without_loops(source: str, translation: str) -> str:
    most = max(1, longest_repeat(source))
    cut = REPEATS.sub(
        lambda found: found[0][: most * len(found[1])] if _is_phrase(found) else found[0],
        translation + " ",
    )
    return cut[: 3 * len(source) + 20].strip()


def is_copy(source: str, translation: str) -> bool:
    before, after = (regex.findall(r"\p{L}+", text.casefold()) for text in (source, translation))
    return before == after and sum(map(len, before)) > 3
