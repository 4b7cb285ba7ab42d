"""JSON locale files: flat or nested, i18next, FormatJS, Flutter's ARB and browser extensions'."""

import json
import re
from collections import Counter
from typing import Any

from trine.errors import listing
from trine.text.files.codes import spelt
from trine.text.files.trees import TreeMerge
from trine.text.files.work import File, Order, Work


def read(order: Order) -> Work:
    source = _load(order.file)
    base, out = (order.existing, _load(order.existing)) if order.existing else (order.file, source)
    if type(out) is not type(source):
        raise base.fault(f"does not have the shape of {order.file.name}")
    if "@@locale" in source and isinstance(source, dict):
        source["@@locale"] = spelt(order.target, "_")
    extension = order.file.name == "messages.json" and all(
        isinstance(each, dict) and "message" in each
        for each in (source.values() if isinstance(source, dict) else [None])
    )

    def is_message(mapping: dict[str, Any], key: str) -> bool:
        if "defaultMessage" in mapping or (extension and mapping is not source):
            return key in ("defaultMessage", "message")
        describes_another = key.startswith("@") and key[1:] in mapping
        return not (describes_another or key.startswith("@@") or key in ("$schema", "@metadata"))

    work = Work(
        lambda: base.like(_dump(out, like=(base if "\n" in base.text.strip() else order.file)))
    )
    TreeMerge(work, order, is_message).merge(source, out)
    return work


def _load(file: File) -> Any:
    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(mapping := dict(pairs)) < len(pairs):
            counts = Counter(key for key, _ in pairs)
            raise file.fault(f"repeats the key {listing(key for key in counts if counts[key] > 1)}")
        return mapping

    try:
        tree = json.loads(file.unix_text, object_pairs_hook=without_repeats)
        json.dumps(tree, ensure_ascii=False).encode()  # refuses half a surrogate pair
    except ValueError as error:
        raise file.fault(f"is not valid JSON: {error}") from None
    if not isinstance(tree, dict | list):
        raise file.fault("should hold an object of keys and strings")
    return tree


def _dump(tree: Any, like: File) -> str:
    text = like.unix_text
    indent = found[1] if (found := re.search(r"\n([ \t]*)\S", text.strip())) else None
    tight = indent is None and '": ' not in text
    dumped = json.dumps(
        tree, ensure_ascii=False, indent=indent, separators=(",", ":") if tight else None
    )
    return dumped + "\n" * text.endswith("\n")
