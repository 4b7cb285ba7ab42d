"""Language codes as each ecosystem spells them."""

from babel.core import get_locale_identifier, parse_locale

from trine.text.spec import tag


def spelt(code: str, separator: str) -> str:
    """With a script's and a region's capitals, as in `zh-Hans` and `pt_BR`."""
    try:
        return get_locale_identifier(parse_locale(tag(code), "-"), separator)
    except ValueError:  # a code of the user's own
        return tag(code).replace("-", separator)


def android_qualifier(code: str) -> str:
    """`de` and `pt-rBR`. A script or a numbered region needs the form `b+zh+Hans`."""
    parts = spelt(code, "-").split("-")
    short = not parts[2:] and all(len(region) == 2 for region in parts[1:])
    return "-r".join(parts) if short else "+".join(["b", *parts])
