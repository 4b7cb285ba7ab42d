"""Every format of parallel text gives the same pairs, or an error that names the cause."""

import gzip
import logging

import pytest

from trine.errors import InvalidInput
from trine.text.corpus import read_pairs
from trine_training.text.data import with_stand_ins

PAIRS = [("One file", "Eine Datei"), ("Tom & Ann", "Tom & Änne"), ("%d files", "%d Dateien")]
TMX = """<?xml version="1.0" encoding="{}"?><!DOCTYPE tmx SYSTEM "tmx14.dtd">
<tmx version="1.4"><header srclang="en-US"/><body>
<tu><tuv xml:lang="DE-de"><seg>Eine <bpt i="1">&lt;b></bpt>Datei<ept i="1">&lt;/b></ept></seg></tuv>
    <tuv xml:lang="fr"><seg>Un fichier</seg></tuv>
    <tuv xml:lang="en-US"><note>a note</note><seg>One
      <hi>file</hi><!-- sic --></seg></tuv></tu>
<tu><tuv lang="en"><seg>Tom &amp; Ann</seg></tuv><tuv lang="de"><seg>Tom &amp; Änne</seg></tuv></tu>
<tu><tuv xml:lang="en"><seg>Alone</seg></tuv></tu>
<tu><tuv xml:lang="en"><seg>%d files</seg></tuv><tuv xml:lang="de"><seg>%d Dateien</seg></tuv></tu>
</body></tmx>"""
PO = """msgid ""
msgstr "Language: de_DE\\n"

msgid "Tom & Ann"
msgstr "Tom & Änne"

#, fuzzy
msgid "Open"
msgstr "Schließen"

msgid "Untranslated"
msgstr ""

msgid "One file"
msgid_plural "%d files"
msgstr[0] "Eine Datei"
msgstr[1] "%d Dateien"

#~ msgid "Old"
#~ msgstr "Alt"
"""
ENGLISH, GERMAN = ("\n".join(side) for side in zip(*PAIRS, strict=True))


def saved(folder, files):
    for name, content in files.items():
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return [folder / name for name in files]


@pytest.mark.parametrize(
    "files",
    [
        {"a.tmx": TMX.format("UTF-8")},
        {"A.TMX": TMX.format("UTF-16").encode("utf-16")},
        {"de.po.gz": gzip.compress(PO.encode())},
        {"a.txt": ENGLISH, "b.txt": "\ufeff" + GERMAN.replace("\n", "\r\n") + "\r\n\r\n"},
        {"train.de": GERMAN, "train.en": ENGLISH},
    ],
    ids=" ".join,
)
def test_each_format_gives_the_same_pairs(tmp_path, files):
    assert sorted(read_pairs(saved(tmp_path, files), "en", "de")) == sorted(PAIRS)


def test_a_catalogue_can_be_read_backwards(tmp_path):
    pairs = read_pairs(saved(tmp_path, {"de.po": PO}), "de", "en")
    assert ("Eine Datei", "One file") in pairs


def test_what_is_dropped_is_counted(tmp_path, caplog):
    files = {"a": "one\u2028line\n\nb\nb\nb\nc\n", "b": "eins\nleer\nB\nB\nB\nC\n"}
    with caplog.at_level(logging.INFO):
        assert len(read_pairs(saved(tmp_path, files), "en", "de")) == 3
    assert "6 pairs, less 1 empty and 2 duplicates" in caplog.text


@pytest.mark.parametrize(
    ("files", "target", "cause"),
    [
        ({"a.en": "a\nb\nc\n", "a.de": "a\nb\n"}, "de", "a.en has 3 lines and a.de has 2"),
        ({"a.tsv": "a\tb\n", "b.tsv": "a\tb\n"}, "de", "a.tsv holds pairs"),
        ({"a.tmx": TMX.format("UTF-8")}, "es", "has no es text; its languages are de, de-de"),
        ({"a.tmx": TMX.format("UTF-8")[:300]}, "de", "not well-formed"),
        ({"a.po": PO}, "fr", "are in de, and not in fr"),
        ({"a.po": 'msgid "a"\nmsgstr ""\n'}, "de", "no pair has both"),
    ],
)
def test_a_fault_is_named(tmp_path, files, target, cause):
    with pytest.raises(InvalidInput, match=cause):
        read_pairs(saved(tmp_path, files), "en", target)


def test_placeholders_are_learnt_as_the_stand_ins_that_serving_sends():
    pair = "{user} sent %s to %s.", "An %s ging %s von {user}."
    assert with_stand_ins(pair) == ("X1 sent X2 to X3.", "An X2 ging X3 von X1.")
    assert with_stand_ins(unlike := ("Hello, {user}", "Hallo")) == unlike
