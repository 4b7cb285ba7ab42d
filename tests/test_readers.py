"""Data files as people save them give the clean file's result, or an error that names the cause."""

import gzip
import shutil

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests import tiny
from trine.errors import InvalidInput
from trine_training.graphs.node_tables import read_node_tables
from trine_training.graphs.tu import read_tu
from trine_training.images.data import read_image_set
from trine_training.text.data import hold_out, read_pairs

SAVED_AS = {
    "tabs": lambda text: text.replace(",", "\t"),
    "semicolons and decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "Windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "a title": lambda text: "Exported in May,,,\n\n" + text,
    "empty rows": lambda text: text.replace("\n", "\n\n", 3) + ",\n\n",
    "spaces": lambda text: text.replace(",", " , "),
    "an empty last column": lambda text: text.replace("\n", ",\n"),
    "capitals": lambda text: text.split("\n", 1)[0].upper() + "\n" + text.split("\n", 1)[1],
    "a row of totals": lambda text: text + "Total,5400.5,60,\n" * ("age" in text),
    "edges without a header": lambda text: text.removeprefix("source,target\n"),
}


@pytest.mark.parametrize("change", SAVED_AS.values(), ids=SAVED_AS)
def test_tables_as_people_save_them(tmp_path, change):
    files = tiny.write_people(tmp_path)
    clean, clean_ids = read_node_tables(*files, "churn", seed=0)
    for file in files:
        file.write_bytes(change(file.read_text()).encode())
    data, ids = read_node_tables(*files, "churn", seed=0)
    assert (ids, data.labels) == (clean_ids, ["no", "yes"])
    assert_array_equal(data.classes, clean.classes)
    assert_array_equal(data.graphs[0].x, clean.graphs[0].x)
    assert_array_equal(data.graphs[0].edges, clean.graphs[0].edges)


@pytest.mark.parametrize(
    ("file", "added", "cause"),
    [
        (0, "p3,20,1,no", "line 122, column 'id': the id 'p3' is repeated"),
        (0, "new,old,1,no", "line 122, column 'age': 'old' is not a plain number"),
        (0, 'new,"1,234",1,no', "'1,234' is not a plain number"),
        (1, "p1,stranger", "line 482, column 'target': no node has the id 'stranger'"),
    ],
)
def test_a_bad_cell_is_named(tmp_path, file, added, cause):
    files = tiny.write_people(tmp_path)
    files[file].write_text(files[file].read_text() + added)
    with pytest.raises(InvalidInput, match=cause):
        read_node_tables(*files, "churn", seed=0)


def test_the_split_column_is_kept_and_is_no_feature(tmp_path):
    nodes, edges = tiny.write_people(tmp_path)
    marks = ["split", *["Train"] * 20, *["val"] * 30, *["test"] * 40, *[""] * 30]
    rows = zip(nodes.read_text().split(), marks, strict=True)
    nodes.write_text("".join(f"{row},{mark}\n" for row, mark in rows))
    data, _ = read_node_tables(nodes, edges, "churn", seed=0)
    assert data.columns == ["age", "member"]
    assert_array_equal(np.concatenate([*vars(data.split).values()]), np.arange(90))
    assert (len(data.split.train), len(data.split.test)) == (20, 40)


def test_a_tu_zip_reads_as_its_folder_and_splits_without_overlap(tmp_path):
    folder = tiny.write_tu(tmp_path / "SHAPES")
    shutil.make_archive(tmp_path / "shapes", "zip", tmp_path, "SHAPES")
    for data in (read_tu(folder, 0), read_tu(tmp_path / "shapes.zip", 0)):
        assert (data.labels, data.columns) == (["-1", "1"], ["label=2", "label=5"])
        assert data.graphs[1].edges.tolist() == [[0, 1, 2, 3, 4], [1, 2, 3, 4, 0]]
        assert data.graphs[1].x[:2].tolist() == [[1, 0], [0, 1]]
        assert sorted(np.concatenate([*vars(data.split).values()])) == list(range(60))
    (folder / "SHAPES_A.txt").unlink()
    with pytest.raises(InvalidInput, match=r"lacks NAME_A\.txt"):
        read_tu(folder, 0)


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


def test_points_beside_decimal_commas_are_not_guessed_at(tmp_path):
    nodes, edges = tiny.write_people(tmp_path)
    text = SAVED_AS["semicolons and decimal commas"](nodes.read_text())
    nodes.write_text(text + "new;20,5;1.234;no")
    with pytest.raises(InvalidInput, match=r"line 122, column 'member': '1\.234' is ambiguous"):
        read_node_tables(nodes, edges, "churn", seed=0)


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
