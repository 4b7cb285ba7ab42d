"""XLIFF 1.2 and 2."""

import re
from collections.abc import Iterator
from functools import partial

from lxml import etree

from trine.text import plurals
from trine.text.files import xml_files as xml
from trine.text.files.codes import spelt
from trine.text.files.work import Entry, File, Order, Work
from trine.text.files.xml_files import Element
from trine.text.markup.reader import Source
from trine.text.markup.tokens import Kind, Token
from trine.text.spec import language

UNITS = ("trans-unit", "unit")
UNFINISHED = ("new", "needs-translation")


def read(order: Order) -> Work:
    base, source = order.existing or order.file, xml.load(order.file, "xliff")
    out = xml.load(base, "xliff") if order.existing else source
    counts = _pluralise(source, order.target)
    foreign = _set_language(out, base, order)
    work = Work(lambda: xml.dump(out, base))
    if out is not source:
        _graft(source, out, work)
    for unit, name in _units(out):
        for segment in unit.findall("{*}segment") or [unit]:
            if (original := segment.find("{*}source")) is None or not _translatable(segment):
                continue
            target = segment.find("{*}target")
            if target is None:
                tag = str(original.tag).removesuffix("source") + "target"
                before = segment.find("{*}seg-source")
                target = xml.insert_copy(segment, original if before is None else before, original)
                target.tag = tag
                target.attrib.pop("{http://www.w3.org/XML/1998/namespace}lang", "")
            elif not foreign and _finished(target, original):
                work.kept += 1
                continue
            _set_state(segment, target, "translated", "translated")
            text = xml.inner(original)
            message = Source([Token(Kind.PROSE, text)], xml.dialect(text), counts.get(name))
            work.entries.append(Entry(name, message, partial(xml.set_inner, target)))
    return work


def _finished(target: Element, original: Element) -> bool:
    """Extractors copy the source into a new target. Any other text there is somebody's work."""
    placeholder = target.get("state") in UNFINISHED and xml.inner(target) == xml.inner(original)
    return bool(xml.inner(target).strip()) and not placeholder


def _set_state(segment: Element, target: Element, version_1: str, version_2: str) -> None:
    if xml.name_of(segment) == "segment":
        segment.set("state", version_2)
    else:
        target.set("state", version_1)


def _set_language(root: Element, file: File, order: Order) -> bool:
    """Returns whether the targets that it holds are in another language."""
    old = root.get("version", "1").startswith("1")
    holders, name = (root.findall("{*}file"), "target-language") if old else ([root], "trgLang")
    others = {language(each.get(name, "")) for each in holders} - {"", language(order.target)}
    if others and order.existing:
        raise file.fault(f"its target language is {min(others)}, and not {order.target}")
    for holder in holders:
        if language(holder.get(name, "")) != language(order.target):
            holder.set(name, spelt(order.target, "-"))
    return bool(others)


def _units(parent: Element) -> Iterator[tuple[Element, str]]:
    for element in parent.iter(*(f"{{*}}{name}" for name in UNITS)):
        yield element, element.get("id", "")


def _translatable(element: Element) -> bool:
    marks = (each.get("translate") for each in (element, *element.iterancestors()))
    return next(filter(None, marks), "yes") != "no"


def _graft(source: Element, out: Element, work: Work) -> None:
    """Copy over missing files, groups and units, and bring each kept unit's source up to date."""

    def children(parent: Element) -> Iterator[tuple[tuple[object, ...], Element]]:
        seen: dict[object, int] = {}
        for each in parent:
            if xml.name_of(each) in ("file", "body", "group", "segment", *UNITS):
                key = xml.name_of(each), each.get("id"), each.get("original")
                seen[key] = seen.get(key, 0) + 1
                yield (*key, seen[key]), each

    present = dict(children(out))
    first = next(iter(present.values()), None)
    last = (out[-1] if len(out) else None) if first is None else first.getprevious()
    for key, element in children(source):
        if key not in present:
            last, work.grown = xml.insert_copy(out, last, element), True
            etree.strip_elements(last, "{*}target")
            continue
        last = present[key]
        old, new, target = last.find("{*}source"), element.find("{*}source"), last.find("{*}target")
        if old is None or new is None:
            _graft(element, last, work)
        elif _normal(old) != _normal(new):
            if target is not None and _finished(target, old):
                _set_state(last, target, "needs-review-translation", "initial")
                work.changed[last.get("id") or out.get("id", "")] = xml.inner(target)
            elif target is not None:
                xml.set_inner(target, "")
            xml.set_inner(old, xml.inner(new))


def _normal(source: Element) -> list[str]:
    return re.sub(r' xmlns(:\w+)?="[^"]*"', "", xml.inner(source)).split()


def _pluralise(root: Element, target: str) -> dict[str, int | None]:
    """A group that came from gettext has a unit `id[n]` for each of the target's forms."""
    forms, _, expression = plurals.gettext_header(target).partition("; plural=")
    numbers = plurals.gettext_numbers(expression.rstrip(";"), int(forms.removeprefix("nplurals=")))
    counts = {}
    for group in root.iterfind(".//{*}group[@restype='x-gettext-plurals']"):
        units = group.findall("{*}trans-unit")
        for index, number in enumerate(numbers if units else []):
            if index >= len(units):
                units.append(xml.insert_copy(group, units[-1], units[-1]))
                etree.strip_elements(units[-1], "{*}target")
                units[-1].set("id", f"{units[0].get('id', '').partition('[')[0]}[{index}]")
            counts[units[index].get("id", "")] = number
    return counts
