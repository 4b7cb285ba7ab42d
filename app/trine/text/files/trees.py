"""Nested keys and strings, as JSON and YAML locale files have them."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from trine.text.files.work import Entry, Order, Work, interleaved
from trine.text.markup.reader import Source
from trine.text.plurals import CATEGORIES, categories

SYMBOL = re.compile(r":\w+")  # Rails refers to another key so
PLURAL_KEY = re.compile(rf"((?:.*_)?)({'|'.join(CATEGORIES)})")


def reorder(mapping: dict[Any, Any], keys: list[Any]) -> None:
    for key in keys:
        if hasattr(mapping, "move_to_end"):  # YAML's, whose comments hang on its keys
            mapping.move_to_end(key)
        else:
            mapping[key] = mapping.pop(key)


@dataclass
class TreeMerge:
    """Adds what a translated tree lacks, and lists the strings to translate."""

    work: Work
    order: Order
    is_message: Callable[[dict[Any, Any], Any], bool] = lambda mapping, key: True
    own_keys: Callable[[Any], list[Any]] = list
    styled: Callable[[str, str], str] = lambda original, text: text
    on_added: Callable[[Any, Any], None] = lambda source, out: None
    _seen: set[int] = field(default_factory=set)

    def merge(self, source: Any, out: Any, path: str = "") -> None:
        """`out` is `source` itself where all of it is new."""
        if id(source) in self._seen:  # a YAML alias
            return
        self._seen.add(id(source))
        counts = self._pluralise(source) if isinstance(source, dict) else {}
        keys = self.own_keys(source) if isinstance(source, dict) else list(range(len(source)))
        added = self._add_missing(source, out, keys)
        self.work.grown |= bool(added) or out is source
        for key in keys:
            value, name = source[key], f"{path}.{key}" if path else str(key)
            if isinstance(source, dict) and not self.is_message(source, key):
                continue
            if out is source or key in added or out[key] is None or out[key] == "":
                self.work.grown |= out[key] != value
                out[key] = value
                if isinstance(value, str) and value and not SYMBOL.fullmatch(value):
                    text = Source.read(str(value), count=counts.get(key))
                    self.work.entries.append(Entry(name, text, partial(self._store, out, key)))
                elif isinstance(value, dict | list):
                    self.merge(value, value, name)
            elif _shape(value) is not _shape(out[key]):
                self.work.changed[name] = str(out[key])
            elif _shape(value):
                self.merge(value, out[key], name)
            else:
                self.work.kept += isinstance(value, str)

    def _store(self, container: Any, key: Any, text: str) -> None:
        container[key] = self.styled(container[key], text)

    def _add_missing(self, source: Any, out: Any, keys: list[Any]) -> set[Any]:
        if isinstance(source, list):
            added = set(range(len(out), len(source)))
            out.extend(source[len(out) :])
        elif added := {key for key in keys if key not in out}:
            order = interleaved(self.own_keys(out), keys, lambda key: key)
            out.update({key: source[key] for key in added})
            reorder(out, order)
            self.on_added(source, out)
        return added

    def _pluralise(self, mapping: dict[Any, Any]) -> dict[Any, int | None]:
        """Give Rails's `one:` and `other:`, and i18next's `key_one`, the target's forms."""
        keys, counts = self.own_keys(mapping), dict[Any, int | None]()
        groups: dict[str, list[str]] = {}
        for key in keys:
            if isinstance(mapping[key], str) and (found := PLURAL_KEY.fullmatch(str(key))):
                groups.setdefault(found[1], []).append(found[2])
        replaced: dict[Any, list[str]] = {}
        for stem, given in groups.items():
            alone = len(given) == len(keys)
            if not {"one", "other"} <= set(given) or not (stem or alone) or "_ordinal_" in stem:
                continue
            if not self._could_be_plural(given):
                continue
            # Both libraries look for `zero` in any language.
            forms = dict.fromkeys({"zero"} & set(given)) | categories(self.order.target)
            for name, count in forms.items():
                counts[stem + name] = count
                if name not in given:
                    mapping[stem + name] = mapping[f"{stem}other"]
            for name in given:
                replaced[stem + name] = [stem + each for each in forms if name == given[0]]
                if name not in forms:
                    del mapping[stem + name]
        if replaced:
            reorder(mapping, [new for key in keys for new in replaced.get(key, [key])])
        return counts

    def _could_be_plural(self, forms: list[str]) -> bool:
        """In English, `reason_one`, `reason_two` and `reason_other` are a list."""
        source = self.order.source
        possible = ("few", "many", "other") if source == "auto" else categories(source)
        return set(forms) <= {"zero", "one", *possible}


def _shape(value: Any) -> type | None:
    return next((kind for kind in (dict, list) if isinstance(value, kind)), None)
