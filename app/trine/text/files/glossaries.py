"""A glossary from a file: two columns, or a JSON object."""

import json
from typing import Any

from trine.text.files.work import File
from trine.text.pairs import read_columns


def read_glossary(file: File, source: str, target: str) -> Any:
    """Its terms are checked with the request's other options."""
    if file.name.lower().endswith(".json") or file.text.lstrip().startswith('{"'):
        try:
            return json.loads(file.text)
        except (ValueError, RecursionError) as error:
            raise file.fault(f"is not valid JSON: {error}") from None
    terms: dict[str, str] = {}
    for term, translation in read_columns(file.text, file.name, source.lower(), target.lower()):
        if not term or not translation:
            raise file.fault(
                f"{term or translation!r} has no counterpart; repeat a term to keep it"
            )
        if terms.setdefault(term, translation) != translation:
            raise file.fault(f"{term!r} has two translations, {terms[term]!r} and {translation!r}")
    return terms
