"""Text to train and score on: lines, or pairs from a table, two aligned files, TMX or PO."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

from trine.errors import InvalidInput, listing
from trine.text.files import po, xml_files
from trine.text.files.work import File
from trine.text.generation.vocabulary import BREAK, lines_of
from trine.text.pairs import read_columns
from trine.text.spec import language, tag
from trine.unpacking import format_of, read_bytes, read_text

log = logging.getLogger(__name__)

type TextPair = tuple[str, str]

PAIR_FORMATS = (".tsv", ".csv", ".tmx", ".po")
XML_LANGUAGE = "{http://www.w3.org/XML/1998/namespace}lang"
NATIVE_CODES = ("bpt", "ept", "it", "ph", "ut")  # TMX's elements that hold formatting


def read_lines(path: Path) -> list[str]:
    if not (lines := lines_of(read_text(path))):
        raise InvalidInput(f"{path.name} holds no text")
    return lines


def read_pairs(paths: Sequence[Path], source: str, target: str) -> list[TextPair]:
    """Empty and repeated pairs are dropped and counted."""
    name = " and ".join(path.name for path in paths)
    rows = [(first.strip(), second.strip()) for first, second in _rows(paths, source, target)]
    filled = list(filter(all, rows))
    pairs = list(dict.fromkeys(filled))
    empty, repeated = len(rows) - len(filled), len(filled) - len(pairs)
    log.info("%s: %d pairs, less %d empty and %d duplicates.", name, len(rows), empty, repeated)
    if not pairs:
        raise InvalidInput(f"{name}: no pair has both {source} and {target} text")
    return pairs


def _rows(paths: Sequence[Path], source: str, target: str) -> Iterator[TextPair]:
    if len(paths) > 2:
        raise InvalidInput(f"give one file of pairs or two aligned files, and not {len(paths)}")
    if len(paths) == 2:
        return _aligned(paths, source, target)
    (path,) = paths
    if reader := {".tmx": _tmx, ".po": _po}.get(format_of(path)):
        return reader(File(path.name, read_bytes(path)), source, target)
    return read_columns(read_text(path), path.name, source, target)


def _aligned(paths: Sequence[Path], source: str, target: str) -> Iterator[TextPair]:
    """The source comes first, unless the names say otherwise, as in `train.de train.en`."""
    if tables := [path.name for path in paths if format_of(path) in (".tsv", ".tmx", ".po")]:
        raise InvalidInput(f"{tables[0]} holds pairs; give it alone, or give two aligned files")
    first, second = (path.name.lower().split(".") for path in paths)
    swapped = language(target) in {*first} - {*second} and language(source) in {*second} - {*first}
    paths = paths[::-1] if swapped else paths
    # Not `splitlines`, which also breaks at characters that a sentence may hold.
    sides = [BREAK.split(read_text(path)) for path in paths]
    counts = [len(lines) - (not lines[-1]) for lines in sides]
    if any(line.strip() for lines in sides for line in lines[min(counts) :]):
        raise InvalidInput(
            f"{paths[0].name} has {counts[0]} lines and {paths[1].name} has {counts[1]}; "
            "each line of one must translate the same line of the other"
        )
    return zip(*(lines[: min(counts)] for lines in sides), strict=True)


def _tmx(file: File, source: str, target: str) -> Iterator[TextPair]:
    def words(element: xml_files.Element) -> str:
        inner = (
            (words(each) if xml_files.name_of(each) not in ("", *NATIVE_CODES) else "")
            + (each.tail or "")
            for each in element
        )
        return (element.text or "") + "".join(inner)

    def spoken(variant: xml_files.Element) -> str:
        return tag(variant.get(XML_LANGUAGE, variant.get("lang", "")))

    root = xml_files.load(file, "tmx")
    codes = sorted({spoken(variant) for variant in root.iter("{*}tuv")})
    wanted = []
    for code in (tag(source), tag(target)):
        near = [each for each in codes if language(each) == language(code)]
        if not near:
            raise file.fault(f"has no {code} text; its languages are {listing(codes)}")
        wanted.append([code] if code in near and "-" in code else near)
    for unit in root.iter("{*}tu"):
        texts = {
            spoken(variant): " ".join(words(segment).split())
            for variant in unit.iter("{*}tuv")
            for segment in variant.iter("{*}seg")
        }
        first, second = (next((texts[x] for x in each if x in texts), "") for each in wanted)
        yield first, second


def _po(file: File, source: str, target: str) -> Iterator[TextPair]:
    """Fuzzy entries are guesses, so they count as empty."""
    catalogue = po.load(file)
    spoken = language(catalogue.metadata.get("Language", "")) or language(target)
    if spoken not in (language(source), language(target)):
        raise file.fault(f"its translations are in {spoken}, and not in {target}")
    for entry in (entry for entry in catalogue if not entry.obsolete):
        forms = entry.msgstr_plural
        pairs = [(entry.msgid, entry.msgstr or forms.get(0, ""))]
        if entry.msgid_plural:
            pairs.append((entry.msgid_plural, forms.get(1, forms.get(0, ""))))
        for original, translation in pairs:
            translation = "" if entry.fuzzy else translation
            yield (original, translation) if spoken == language(target) else (translation, original)
