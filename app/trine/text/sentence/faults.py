"""The ways in which a model's output goes wrong."""

import re

COPIED = "copied: a sentence came back as it went in"
LOOPING = "looping: the model repeated itself, and was stopped"
SHORT = "short: a sentence's translation is suspiciously short"
IN_PIECES = "pieces: a sentence was translated in pieces, to keep its placeholders or tags in order"
REPLACED = "placeholder: the model dropped or doubled one, and it was put back by its position"

WORD = re.compile(r"[^\W\d_]+")
# A word or a phrase, or else a stutter within a word, four times in a row.
REPEATS = re.compile(r"(?<!\S)((?:\S++\s){1,8}?)\1{3,}+|([^\s\d]{1,6}?)\2{3,}+", re.IGNORECASE)


def longest_repeat(text: str) -> int:
    found = REPEATS.finditer(text + " ")
    return max((len(each[0]) // len(each[1] or each[2]) for each in found), default=0)


def loops(repeats_in_source: int, translation: str) -> bool:
    return longest_repeat(translation) > repeats_in_source + 1


def without_loops(source: str, translation: str) -> str:
    most = max(1, longest_repeat(source))
    cut = REPEATS.sub(lambda found: found[0][: most * len(found[1] or found[2])], translation + " ")
    return cut[: 3 * len(source) + 20].strip()


def is_copy(source: str, translation: str) -> bool:
    before, after = (WORD.findall(text.casefold()) for text in (source, translation))
    return before == after and sum(map(len, before)) > 3
