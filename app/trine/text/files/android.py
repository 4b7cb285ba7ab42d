"""Android's string resources."""

import re
from dataclasses import replace
from functools import partial

from trine.text.files import xml_files as xml
from trine.text.files.work import Entry, Order, Work
from trine.text.files.xml_files import Element
from trine.text.markup.reader import Source
from trine.text.markup.tokens import Kind, Token
from trine.text.plurals import categories

MESSAGES = ("string", "string-array", "plurals")
ESCAPE = re.compile(r"\\(?:u([0-9a-fA-F]{4})|(.))")
# Escaped line breaks, the quotes that preserve whitespace, and halves of an escaped emoji.
FIXED = r'\\[nt]|(?<!\\)"'
KEPT = r"\\\\|(?:\\u[dD][89a-fA-F][0-9a-fA-F]{2})+"
REFERENCE = re.compile(r"\s*[@?][\w.:/+]+\s*")


def read(order: Order) -> Work:
    base, source = order.existing or order.file, xml.load(order.file, "resources")
    out = xml.load(base, "resources")
    work = Work(lambda: xml.dump(out, base))
    for element in [] if order.existing else list(filter(_fixed, out)):
        xml.remove(out, element)
    present = {_key(each): each for each in out if each.tag in MESSAGES}
    last, comments = None, list[Element]()
    for element in source:
        if element.tag not in MESSAGES or _fixed(element):
            comments = [*comments, element] if not xml.name_of(element) else []
            continue
        new = not order.existing or _key(element) not in present
        if _key(element) not in present:
            work.grown = True
            for each in (*comments, element):
                last = present[_key(element)] = xml.insert_copy(out, last, each)
        last, comments = present[_key(element)], []
        _merge(work, element, last, new, order.target)
    return work


def _fixed(element: Element) -> bool:
    """Android falls back to the source for these, and a copy would go stale."""
    return element.get("translatable") == "false"


def _key(element: Element) -> tuple[object, ...]:
    return element.tag, element.get("name"), element.get("product")


def _merge(work: Work, source: Element, out: Element, new: bool, target: str) -> None:
    name, items = source.get("name", ""), source.findall("item")
    if source.tag == "string":
        _want(work, name, source, out, new)
    elif source.tag == "string-array" and len(items) != len(out.findall("item")):
        work.changed[name] = f"{len(out.findall('item'))} items, where the source has {len(items)}"
    elif source.tag == "string-array":
        for index, pair in enumerate(zip(items, out.findall("item"), strict=True)):
            _want(work, f"{name}[{index}]", *pair, new)
    elif items:
        given, have = ({i.get("quantity"): i for i in x.findall("item")} for x in (source, out))
        last, forms = None, categories(target)
        for quantity, count in forms.items():
            original, item = given.get(quantity, given.get("other", items[-1])), have.get(quantity)
            last = xml.insert_copy(out, last, original) if item is None else item
            last.set("quantity", quantity)
            _want(work, f"{name}[{quantity}]", original, last, new or item is None, count)
        for unused in have.keys() - forms.keys() if new else []:
            out.remove(have[unused])


def _want(
    work: Work, key: str, source: Element, out: Element, new: bool, count: int | None = None
) -> None:
    text = xml.inner(source)
    if not new and xml.inner(out).strip():
        work.kept += 1
    elif not REFERENCE.fullmatch(text):
        plain = xml.dialect(text)
        dialect = replace(
            plain,
            unescape=lambda raw: ESCAPE.sub(_unescaped, plain.unescape(raw)),
            escape=lambda prose: plain.escape(re.sub(r"['\"\\]|^[@?](?=\w)", r"\\\g<0>", prose)),
            kept=f"{plain.kept}|{KEPT}",
            fixed=f"{plain.fixed}|{FIXED}",
        )
        message = Source([Token(Kind.PROSE, text)], dialect, count)
        work.entries.append(Entry(key, message, partial(xml.set_inner, out)))


def _unescaped(found: re.Match[str]) -> str:
    return chr(int(found[1], 16)) if found[1] else found[2]
