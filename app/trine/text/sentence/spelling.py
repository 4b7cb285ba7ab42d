"""Puts back letters that a model meant but its vocabulary lacks, as in T5's `⁇nderungen`.

Each language lacks only a few, and the letters around the gap tell them apart.
"""

import re

GAP = "\ufffc"  # stands for the unknown token in decoded text

# The first rule that fits wins. `_` is the gap, and `^` the start of a word.
_RULES = {
    "de": [
        (
            "Ö",
            r"^_(?=l(?!te)|ff|st(?=err|l|r)|VP|PNV|BB|k|d[elni]|rt|se|fen|z|tz|hr(?!e))|(?<=[A-Z])_(?!\w)",
        ),
        ("Ä", r"^_(?=[a-zß])"),
    ],
    "fr": [
        ("À", r"^_(?= \w)"),
        ("Ç", r"^_(?=a\b)"),
        ("Ê", r"^_(?=t[re])"),
        ("È", r"^_(?=[vr]e\b)"),
        ("ë", r"(?<=[ao])_(?=l\b|lle)|(?<=[ou])_(?=s?(?!\w))"),
        ("ï", r"(?<=[aou])_"),
        ("œ", r"_(?=u|il|t|so)"),
    ],
    "ro": [
        ("Ă", r"^_(?=st|l[ai]\b|ia\b)"),
        ("Ț", r"^_(?=[aă]r[aăi]|ig|in[eitu]|elul|es[aău]|ip|u[iţț]|ărm|i[ţț]e)"),
        ("Ș", r"^_(?=[a-zăâî])"),
    ],
}
RULES = {
    language: [
        (letter, re.compile(rule.replace("^", r"(?<!\w)").replace("_", GAP)))
        for letter, rule in rules
    ]
    for language, rules in _RULES.items()
}


# Training text often has the cedillas that old code pages forced on Romanian.
COMMAS_BELOW = str.maketrans("şţŞŢ", "șțȘȚ")

# A model spells out the 1 that stands in for a count in the singular.
ONE = {
    language: re.compile(rf"(?i)\b(?:{words})\b")
    for language, words in {
        "de": "ein|eine[mnrs]?",
        "en": "one|an?",
        "es": "un[ao]?",
        "fr": "une?",
        "it": "un[ao]?",
        "nl": "een|één",
        "pt": "uma?",
        "ro": "un|o",
    }.items()
}


def with_digit_one(text: str, language: str) -> str:
    if language not in ONE or re.search(r"\b1\b", text):
        return text
    written, count = ONE[language].subn("1", text)
    return written if count == 1 else text


def respell(text: str, language: str) -> str:
    """Fill each gap that a rule fits, and leave the others."""
    for letter, rule in RULES.get(language, []) if GAP in text else []:
        text = rule.sub(letter, text)
    return text
