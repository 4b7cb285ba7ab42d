"""gettext's PO and POT files."""

import re
from difflib import SequenceMatcher
from functools import partial

import polib

from trine.text import plurals
from trine.text.files.codes import spelt
from trine.text.files.work import Entry, File, Order, Work, interleaved
from trine.text.markup.reader import Source
from trine.text.spec import language

LINE = re.compile(r'\s*(#.*|(msg(id|id_plural|ctxt|str(\[\d\])?)\s+)?"(?:[^"\\]|\\.)*+")?\s*')
FORMS = re.compile(r"nplurals\s*=\s*([1-6])\s*;\s*plural\s*=([^;]+)")
ALIKE = 0.6


def read(order: Order) -> Work:
    base, source = order.existing or order.file, load(order.file)
    spoken = language(source.metadata.get("Language", ""))
    out = load(base)
    if not order.existing and spoken not in ("", language(order.target)):
        out.clear()  # its translations are into another language
        out.metadata.pop("Plural-Forms", None)
    numbers = _set_header(out, base, order.target)
    work = Work(lambda: base.like(str(out)))

    wanted = {_key(entry): entry for entry in source if not entry.obsolete}
    texts = {key: _texts(entry, spoken == language(order.source)) for key, entry in wanted.items()}
    present = {_key(entry): entry for entry in out if not entry.obsolete}
    former = {
        place: entry
        for key, entry in present.items()
        if key not in wanted and _filled(entry)
        for place in _places(entry)
    }
    for key, entry in wanted.items():
        if key not in present:
            entry.msgstr, entry.msgstr_plural = "", {}
            entry.flags = [flag for flag in entry.flags if flag != "fuzzy"]
            _inherit(entry, [former[place] for place in _places(entry) if place in former])
        elif present[key].msgid_plural != entry.msgid_plural:
            _inherit(entry, [old := present[key]])
            old.msgid_plural, old.flags = entry.msgid_plural, entry.flags
            old.msgstr, old.msgstr_plural = entry.msgstr, entry.msgstr_plural
        _fill(work, present.get(key, entry), texts[key], numbers)
    revived = (entry for entry in out if not (entry.obsolete and _key(entry) in wanted))
    out[:] = interleaved(list(revived), list(wanted.values()), _key)
    return work


def _fill(
    work: Work, entry: polib.POEntry, texts: tuple[str, str], numbers: list[int | None]
) -> None:
    name = f"{entry.msgctxt}|{entry.msgid}" if entry.msgctxt else entry.msgid
    if _filled(entry):
        work.kept += 1
        if entry.fuzzy:
            work.changed[name] = entry.msgstr or entry.msgstr_plural.get(0, "")
    elif entry.fuzzy:
        entry.flags.remove("fuzzy")
    if not entry.msgid_plural and not entry.msgstr:
        work.entries.append(Entry(name, Source.read(texts[0]), partial(setattr, entry, "msgstr")))
    if entry.msgid_plural:
        forms = entry.msgstr_plural = {at: x for at, x in entry.msgstr_plural.items() if x}
        for index, number in enumerate(numbers):
            if index not in forms:
                text = Source.read(texts[number != 1], count=number)
                store = partial(forms.__setitem__, index)
                work.entries.append(Entry(f"{name}[{index}]", text, store))


def _inherit(entry: polib.POEntry, candidates: list[polib.POEntry]) -> None:
    """As msgmerge does: a reworded message keeps its old translation, marked fuzzy."""
    for old in candidates:
        if (
            _filled(old)
            and SequenceMatcher(None, old.msgid[:500], entry.msgid[:500]).ratio() > ALIKE
        ):
            first = old.msgstr or old.msgstr_plural.get(0, "")
            if entry.msgid_plural:
                entry.msgstr, entry.msgstr_plural = "", dict(old.msgstr_plural) or {0: first}
            else:
                entry.msgstr, entry.msgstr_plural = first, {}
            entry.previous_msgid, entry.tcomment = old.msgid, old.tcomment
            entry.flags = ["fuzzy", *(flag for flag in entry.flags if flag != "fuzzy")]
            return


def _set_header(catalogue: polib.POFile, file: File, target: str) -> list[int | None]:
    header = catalogue.metadata
    if language(header.get("Language", "")) != language(target):
        if header.get("Language") and len(catalogue):
            raise file.fault(f"its language is {header['Language']}, and not {target}")
        header["Language"] = spelt(target, "_")
    header["Content-Type"] = "text/plain; charset=UTF-8"
    if not (found := FORMS.search(header.get("Plural-Forms", ""))):
        catalogue.metadata_is_fuzzy = False
        header["Plural-Forms"] = plurals.gettext_header(target)
        found = FORMS.search(header["Plural-Forms"])
    assert found
    try:
        return plurals.gettext_numbers(found[2], int(found[1]))
    except (ValueError, ZeroDivisionError) as error:
        raise file.fault(f"bad Plural-Forms: {error}") from None


def _texts(entry: polib.POEntry, in_msgstr: bool) -> tuple[str, str]:
    """The singular and plural. A catalogue of the source language may have keys as its ids."""
    given = [entry.msgstr or entry.msgstr_plural.get(0), entry.msgstr_plural.get(1)]
    singular, plural = given if in_msgstr else (None, None)
    return singular or entry.msgid, plural or entry.msgid_plural


def _key(entry: polib.POEntry) -> tuple[str | None, str]:
    return entry.msgctxt, entry.msgid


def _places(entry: polib.POEntry) -> list[object]:
    return [*entry.occurrences, *filter(None, [entry.msgctxt])]


def _filled(entry: polib.POEntry) -> bool:
    return bool(entry.msgstr or any(entry.msgstr_plural.values()))


def load(file: File) -> polib.POFile:
    text = file.unix_text
    for number, line in enumerate(text.splitlines(), start=1):
        if not LINE.fullmatch(line):  # polib would take an unclosed string, less its last letter
            raise file.fault(f"line {number} is not PO: {line[:60]!r}")
    try:
        # Given a text that names a file, polib opens that file. The line break rules it out.
        catalogue = polib.pofile("\n" + text, encoding="utf-8")
    except (OSError, ValueError) as error:
        raise file.fault(error) from None
    keys = set[object]()
    for entry in catalogue:
        if not entry.obsolete and _key(entry) in keys:
            raise file.fault(f"repeats the message {entry.msgid!r:.60}")
        keys.add(entry.obsolete or _key(entry))
    return catalogue
