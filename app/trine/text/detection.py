"""Which language a text is in."""

from functools import cache
from typing import Any

SAMPLE = 2_000  # characters


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier  # only `auto` pays to load it

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)


def likeliest_languages(text: str) -> list[tuple[str, float]]:
    """ISO 639 codes with their probabilities, likeliest first."""
    sample = " ".join(text[: 10 * SAMPLE].split())[:SAMPLE]
    ranked = _identifier().rank(sample.capitalize() if sample.isupper() else sample)
    return [(code, float(chance)) for code, chance in ranked]
