"""The ways in which a model's output goes wrong."""

import re

COPIED = "copied: a sentence came back as it went in"
LOOPING = "looping: the model repeated itself, and was stopped"
SHORT = "short: a sentence's translation is suspiciously short"
IN_PIECES = "pieces: a sentence was translated in pieces, to keep its placeholders or tags in order"
REPLACED = "placeholder: the model dropped or doubled one, and it was put back by its position"

WORD = re.compile(r"[^\W\d_]+")
NUMBER = re.compile(r"(?<![\w.,])[0-9]++(?:[.,][0-9]++)*+(?!\w)")
SEPARATOR = re.compile(r"(?<=\d)[.,'’\s](?=\d)")
MOST_SPELT = 100  # numbers up to this may rightly come out as words
HOURS = 24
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


def changed_numbers(source: str, translation: str) -> set[str]:
    """Those whose digits are not in the translation. `7 pm` may rightly become `19 Uhr`."""
    if not (numbers := NUMBER.findall(source)):
        return set()
    written = re.findall(r"\d+", f"{translation} | {SEPARATOR.sub('', translation)}")
    own = re.findall(r"\d+", f"{source} | {SEPARATOR.sub('', source)}")
    least = HOURS if set(written) - set(own) else MOST_SPELT
    digits = {number: SEPARATOR.sub("", number) for number in numbers}
    return {x for x in numbers if digits[x] not in written and float(digits[x]) > least}
