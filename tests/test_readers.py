"""Data files as people save them give the clean file's result, or an error that names the cause."""

import gzip

import pytest

from tests import tiny
from trine.errors import InvalidInput
from trine_training.images.data import read_image_set
from trine_training.text.data import hold_out, read_pairs


def test_sentence_pairs_as_people_save_them(tmp_path):
    text = "\ufeffMy pairs\nDE\tEN\r\n\r\nJa.\tYes.\r\nJa.\tYes.\nLeer\t\n"
    text += '"Sag ""ja""."\t"Yes"\tcredit\n'
    (file := tmp_path / "pairs.tsv.gz").write_bytes(gzip.compress(text.encode()))
    assert read_pairs(file, "en", "de") == [("Yes.", "Ja."), ("Yes", 'Sag "ja".')]
    (file := tmp_path / "pairs.tsv").write_text("a\tb\nc, d\n")
    with pytest.raises(InvalidInput, match="line 2"):
        read_pairs(file, "en", "de")


@pytest.mark.parametrize(
    "text",
    [
        '"Go", he said.\t"Geh"\n',
        '"""Go"", he said."\t"""Geh"""\n',
        'en,de\n"""Go"", he said.","""Geh"""\n',
        'id;DE;EN\n1;"""Geh""";"""Go"", he said."',
    ],
)
def test_quotation_marks_in_sentences_survive(tmp_path, text):
    (file := tmp_path / "pairs.tsv").write_text(text)
    assert read_pairs(file, "en", "de") == [('"Go", he said.', '"Geh"')]


def test_held_out_pairs_share_no_sentence_with_the_rest():
    rest, held = hold_out([(f"source {n // 3}", f"target {n}") for n in range(300)], seed=0)
    assert len(held) == 15 and len(rest) >= 255
    assert not {source for source, _ in held} & {source for source, _ in rest}


def test_a_cut_idx_file_is_named(tmp_path):
    folder = tiny.write_idx(tmp_path / "idx")
    assert read_image_set(folder, None, seed=0).labels == ["3", "7"]
    labels = folder / "train-labels-idx1-ubyte"
    labels.write_bytes(labels.read_bytes()[:-1])
    with pytest.raises(InvalidInput, match="train-labels-idx1-ubyte is cut short"):
        read_image_set(folder, None, seed=0)
