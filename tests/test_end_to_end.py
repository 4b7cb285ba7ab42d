"""From a user's files, through `trine train`, to a real server."""

import base64
import io
import re
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from PIL import Image
from typer.testing import CliRunner

from tests import tiny
from tests.servers import WITHOUT_TORCH, serving
from trine.cli import app as cli
from trine.runtime.bundle import Bundle


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    data, models = tmp_path_factory.mktemp("data"), tmp_path_factory.mktemp("models")
    people, knows = tiny.write_people(data)
    images = tiny.write_idx(data / "images")
    arrows = tiny.write_arrows(data / "arrows")
    lines = "".join(f"{source}\t{target}\n" for source, target in tiny.word_pairs(1500))
    (data / "words.tsv").write_text(lines, encoding="utf-8")
    for name, (arguments, options) in {
        "churn": (["nodes", "--nodes", people, "--edges", knows], "--target churn --steps 60"),
        "shapes": (["graphs", tiny.write_tu(data / "SHAPES")], "--layer gin --steps 80"),
        "shades-pixelcnn": (
            ["pixelcnn", images],
            "--channels 16 --layers 1 --steps 400 --learning-rate 0.01",
        ),
        "shades-gan": (["gan", images], "--labels bright,dark --channels 8 --steps 150"),
        "arrows-pixelrnn": (
            ["pixelrnn", arrows],
            "--channels 16 --layers 1 --steps 300 --learning-rate 0.01",
        ),
        "arrows-gan": (["gan", arrows], "--channels 8 --steps 200"),
        "arrows": (["image-classifier", arrows], "--channels 2 --steps 40"),
        "words": (
            ["translator", data / "words.tsv"],
            "--source en --target xx --width 64 --encoder-layers 1 --decoder-layers 1 --dropout 0 "
            "--steps 400 --learning-rate 0.003",
        ),
    }.items():
        words = ["train", *map(str, arguments), *options.split(), "--out", str(models / name)]
        assert CliRunner().invoke(cli, words, catch_exceptions=False).exit_code == 0
    return models


@pytest.fixture(scope="module")
def server(models):
    with serving(models) as server:
        assert "Offline, so t5-small is not pulled" in server.log_file.read_text()
        yield server.client


def test_the_manifest_records_the_command_without_folders(models):
    provenance = Bundle.read(models / "churn").manifest.provenance
    assert provenance.command == (
        "trine train nodes --nodes people.csv --edges knows.csv --target churn "
        "--out churn --steps 60"
    )
    assert (provenance.steps, provenance.data) == (60, ["people.csv", "knows.csv"])
    for file in models.glob("*/*"):
        assert str(models.parent).encode() not in file.read_bytes()
        assert b"site-packages" not in file.read_bytes()


def test_list_shows_bundled_and_own_models(models):
    output = CliRunner().invoke(cli, ["list", "--models", str(models)]).output
    assert re.search(r"churn +node-classification", output) and "fashion-gan" in output


def test_the_translator_learnt_its_words(server):
    sources, targets = zip(*tiny.word_pairs(40, seed=1), strict=True)
    reply = server.post(
        "/v1/translate", json={"text": sources, "source": "en", "target": "xx"}
    ).json()
    assert reply["model"] == "words"
    pairs = zip(reply["translations"], targets, strict=True)
    assert sum(each["text"] == target for each, target in pairs) >= 30


def test_nodes_are_asked_for_in_the_users_ids_and_columns(server):
    reply = server.post("/v1/graphs/nodes", json={"nodes": ["p0", "p1"]}).json()
    assert reply["model"] == "churn"
    assert [(each["id"], each["label"]) for each in reply["predictions"]] == [
        ("p0", "no"),
        ("p1", "yes"),
    ]
    graph = {"nodes": [{"id": "young", "age": 30}, {"id": "old", "age": 60}], "links": []}
    reply = server.post("/v1/graphs/nodes", json={"graph": graph}).json()
    assert [each["label"] for each in reply["predictions"]] == ["no", "yes"]


def test_rings_are_told_from_paths(server):
    x = [[1, 0], [0, 1], [0, 1], [1, 0], [0, 1]]
    ring, path = [[0, 1, 2, 3, 4], [1, 2, 3, 4, 0]], [[0, 1, 2, 3], [1, 2, 3, 4]]
    graphs = [{"x": x, "edge_index": edges} for edges in (ring, path)]
    reply = server.post("/v1/graphs/classify", json={"graphs": graphs}).json()
    assert [each["label"] for each in reply["predictions"]] == ["1", "-1"]


@pytest.mark.parametrize("model", ["shades-pixelcnn", "shades-gan"])
@pytest.mark.parametrize(("label", "sign"), [(0, 1), (1, -1)])
def test_samples_look_like_their_class(server, model, label, sign):
    body = {"model": model, "label": label, "seed": 0, "count": 8}
    files = [
        base64.b64decode(each["png"])
        for each in server.post("/v1/images/sample", json=body).json()["images"]
    ]
    mean = np.mean([Image.open(io.BytesIO(file)) for file in files], axis=0)
    assert mean.shape == (8, 10)
    assert sign * (mean.mean() - 110) > 50


def drawn_arrows(server, model):
    drawn = server.post("/v1/images/sample", json={"model": model, "seed": 0, "count": 8}).json()
    return [each["png"] for each in drawn["images"]]


@pytest.mark.parametrize("model", ["arrows-pixelrnn", "arrows-gan"])
def test_colour_samples_are_red_on_blue(server, models, model):
    images = [Image.open(io.BytesIO(base64.b64decode(f))) for f in drawn_arrows(server, model)]
    red, green, blue = np.reshape(images, (-1, 3)).T
    assert 0.1 < (red > 150).mean() < 0.4 and green.mean() < 30
    assert np.corrcoef(red, blue)[0, 1] < -0.9
    pictures = sorted(path.name for path in (models / f"{model}.progress").iterdir())
    assert pictures[0] == "loss.png" and len(pictures) > 2


def test_samples_are_classified_as_what_was_asked_for(server):
    body = {"model": "arrows", "images": drawn_arrows(server, "arrows-gan")}
    predictions = server.post("/v1/images/classify", json=body).json()["predictions"]
    assert [each["label"] for each in predictions] == ["left", "up"] * 4


def test_classes_that_differ_by_a_turn_get_the_plain_cnn(models):
    manifest = Bundle.read(models / "arrows").manifest
    assert (manifest.spec["network"], manifest.scores["test_accuracy"]) == ("cnn", 1)


def test_predict_ranks_a_folder_by_strangeness(models, tmp_path):
    folder = tiny.write_arrows(tmp_path / "new", 4)
    Image.new("RGB", (30, 20), "green").save(folder / "up/green.jpg")
    (folder / "broken.png").write_text("")
    for model in ("arrows", "arrows-pixelrnn"):
        words = ["predict", models / model, folder, "--out", tmp_path / f"{model}.csv"]
        assert CliRunner().invoke(cli, [*map(str, words)], catch_exceptions=False).exit_code == 0
    ranked, classes = (pl.read_csv(tmp_path / f"arrows{end}.csv") for end in ("-pixelrnn", ""))
    assert ranked["file"][[0, -1]].to_list() == ["up/green.jpg", "broken.png"]
    assert ranked["anomalous"].to_list() == [True, *[False] * 4, None]
    assert classes["label"][:4].to_list() == ["left", "left", "up", "up"]


def test_errors_end_the_command_without_a_traceback(tmp_path):
    command = [sys.executable, "-c", WITHOUT_TORCH, "train", "nodes"]
    result = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert result.returncode == 1
    assert result.stderr.startswith("Error: training needs")
