"""A language's plural forms, each with a number that calls for it.

A model that sees that number in the sentence inflects the words around it to fit.
"""

import gettext
from functools import lru_cache

from babel import Locale, UnknownLocaleError
from babel.messages.plurals import get_plural

from trine.text.spec import language

CATEGORIES = ("zero", "one", "two", "few", "many", "other")
NUMBERS = (1, *range(5, 120), 2, 3, 4)  # models often spell out the smallest


def _locale(code: str) -> Locale:
    try:
        return Locale.parse(language(code))
    except UnknownLocaleError, ValueError:
        return Locale("en")


@lru_cache(maxsize=256)
def categories(code: str) -> dict[str, int | None]:
    """CLDR's categories. None for one that only zero, fractions or millions reach."""
    rule = _locale(code).plural_form
    first = {rule(number): number for number in reversed(NUMBERS)}
    if len(first) == 1:  # a lone form is no singular
        first["other"] = NUMBERS[1]
    return {name: first.get(name) for name in CATEGORIES if name in rule.tags | {"other"}}


def gettext_header(code: str) -> str:
    return get_plural(_locale(code)).plural_forms


def gettext_numbers(expression: str, forms: int) -> list[int | None]:
    """For each `msgstr[index]`. gettext checks the expression's grammar before it uses it."""
    rule = gettext.c2py(expression)
    first = {rule(number): number for number in reversed(NUMBERS[forms == 1 :])}
    return [first.get(index) for index in range(forms)]
