"""Data files as people save them give the clean file's result, or an error that names the cause."""

import gzip

import numpy as np
import pytest
from PIL import Image

from tests import tiny
from trine.errors import InvalidInput
from trine.text.corpus import read_pairs
from trine_training.images.data import Source, read_image_set
from trine_training.images.folders import read_folder
from trine_training.text.data import hold_out


def test_sentence_pairs_as_people_save_them(tmp_path):
    text = "\ufeffMy pairs\nDE\tEN\r\n\r\nJa.\tYes.\r\nJa.\tYes.\nLeer\t\n"
    text += '"Sag ""ja""."\t"Yes"\tcredit\n'
    (file := tmp_path / "pairs.tsv.gz").write_bytes(gzip.compress(text.encode()))
    assert read_pairs([file], "en", "de") == [("Yes.", "Ja."), ("Yes", 'Sag "ja".')]
    (file := tmp_path / "pairs.tsv").write_text("a\tb\nc, d\n")
    with pytest.raises(InvalidInput, match="line 2"):
        read_pairs([file], "en", "de")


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
    assert read_pairs([file], "en", "de") == [('"Go", he said.', '"Geh"')]


def test_held_out_pairs_share_no_sentence_with_the_rest():
    rest, held = hold_out([(f"source {n // 3}", f"target {n}") for n in range(300)], seed=0)
    assert len(held) == 15 and len(rest) >= 255
    assert not {source for source, _ in held} & {source for source, _ in rest}


def test_a_cut_idx_file_is_named(tmp_path):
    folder = tiny.write_idx(tmp_path / "idx")
    assert read_image_set(Source(folder), seed=0).labels == ["3", "7"]
    labels = folder / "train-labels-idx1-ubyte"
    labels.write_bytes(labels.read_bytes()[:-1])
    with pytest.raises(InvalidInput, match="train-labels-idx1-ubyte is cut short"):
        read_image_set(Source(folder), seed=0)


def test_images_are_read_as_a_viewer_shows_them(tmp_path, caplog):
    shown = np.full((60, 60), 255, np.uint8)
    shown[:30, :20] = 100
    plain, turned = Image.fromarray(shown), Image.Exif()
    turned[0x0112] = 6
    (folder := tmp_path / "cats").mkdir()
    plain.save(folder / "plain.png")
    plain.convert("P").save(folder / "palette.GIF")
    plain.convert("CMYK").resize((600, 600), 0).save(folder / "print.tif")
    plain.rotate(90).save(folder / "phone.jpg", exif=turned, quality=100)
    Image.fromarray(shown.astype(np.uint16) * 257).save(folder / "deep.png")
    Image.fromarray(np.dstack([shown % 255, 255 * (shown < 255)]).astype("B")).save(
        folder / "clear.png"
    )
    (folder / "cut.png").write_bytes((folder / "plain.png").read_bytes()[:60])
    for name in ("cats/notes.txt", "cats/.DS_Store", "loose.png"):
        (tmp_path / name).write_text("no image")
    found = read_folder(tmp_path, 12, square=False)
    assert (found.pixels.shape, found.labels) == ((6, 12, 12, 1), ["cats"] * 6)
    assert np.ptp(found.pixels, axis=0).max() <= 3
    skipped = sorted(each.message.split()[1] for each in caplog.records)
    assert skipped == ["cats/cut.png:", "cats/notes.txt:", "loose.png:"]


def test_train_and_test_folders_are_parts_and_not_classes(tmp_path):
    tiny.write_arrows(tmp_path / "train", 30), tiny.write_arrows(tmp_path / "Test", 8)
    images = read_image_set(Source(tmp_path), seed=0)
    assert (images.labels, len(images.test), len(images.train)) == (["left", "up"], 8, 27)
