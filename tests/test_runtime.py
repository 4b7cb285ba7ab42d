"""Bundles, devices and thread counts."""

import json
import os
import shutil
import threading

import polars as pl
import pytest

from tests.commands import trine
from trine.catalog import load_model
from trine.errors import DeviceUnavailable, InvalidBundle, InvalidInput
from trine.runtime.bundle import BUNDLED, Bundle, assembling, bundle_folders
from trine.runtime.cpus import usable_cpus
from trine.runtime.result_tables import write_table
from trine.runtime.sessions import Runtime, cuda_fault
from trine.settings import Settings
from trine.shelf import Shelf


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/", {"cpu.max": "200000 100000"}, 2),
        ("0::/", {"cpu.max": "max 100000"}, 32),
        ("0::/", {"cpu.max": "50000 100000"}, 1),
        ("0::/pod/app", {"pod/cpu.max": "350000 100000", "pod/app/cpu.max": "max 100000"}, 3),
        (
            "4:cpu,cpuacct:/host/path",
            {"cpu/cpu.cfs_quota_us": "400000", "cpu/cpu.cfs_period_us": "100000"},
            4,
        ),
        ("4:cpu,cpuacct:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 32),
    ],
)
def test_threads_follow_the_container_quota(tmp_path, monkeypatch, membership, files, expected):
    monkeypatch.setattr(os, "process_cpu_count", lambda: 32)
    for name, text in {**files, "membership": membership}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert usable_cpus(tmp_path, tmp_path / "membership") == expected


def test_cuda_is_used_only_where_it_works():
    if cuda_fault():
        assert Runtime.choose("auto").device == "cpu"
        with pytest.raises(DeviceUnavailable, match="CUDA does not work here"):
            Runtime.choose("cuda")
    else:
        assert Runtime.choose("auto").device == "cuda"


def test_bundled_models_are_whole_small_and_say_what_made_them():
    bundles = [Bundle.read(folder) for folder in bundle_folders(BUNDLED)]
    assert len(bundles) == 11
    for bundle in bundles:
        bundle.verify()
        assert bundle.manifest.provenance.command.startswith("trine train ")
        assert bundle.manifest.provenance.credit and bundle.manifest.scores
    assert sum(path.stat().st_size for path in BUNDLED.glob("*/*")) < 40e6


def test_bad_bundles_are_reported_by_name_and_the_rest_are_served(tmp_path, caplog):
    for name in ("damaged", "newer", "escaping", "sound"):
        shutil.copytree(BUNDLED / "mutag", tmp_path / name)
    (tmp_path / "damaged/network.onnx").write_bytes(b"?")
    manifest = json.loads((tmp_path / "sound/manifest.json").read_text())
    outside = {"../sound/network.onnx": manifest["files"]["network.onnx"]}
    (tmp_path / "newer/manifest.json").write_text('{"format_version": 99}')
    (tmp_path / "escaping/manifest.json").write_text(json.dumps(manifest | {"files": outside}))
    shelf = Shelf(Settings(models=tmp_path, offline=True, device="cpu"))
    assert {model.name for model in shelf.registry if not model.bundled} == {"sound"}
    assert "damaged: network.onnx is damaged" in caplog.text
    assert "newer has bundle format 99" in caplog.text
    assert "escaping: ../sound/network.onnx is missing" in caplog.text
    shelf.close()


def test_a_failed_export_leaves_the_previous_bundle(tmp_path):
    bundle = shutil.copytree(BUNDLED / "mutag", tmp_path / "mine")
    with pytest.raises(RuntimeError), assembling(bundle) as folder:
        (folder / "half").write_text("written")
        raise RuntimeError
    Bundle.read(bundle).verify()
    assert list(tmp_path.iterdir()) == [bundle]


def test_a_users_files_are_never_replaced(tmp_path):
    bundle = shutil.copytree(BUNDLED / "mutag", tmp_path / "mine")
    (bundle / "notes.txt").write_text("keep me")
    with pytest.raises(InvalidBundle, match=r"notes\.txt"), assembling(bundle):
        pass
    assert (bundle / "notes.txt").read_text() == "keep me"


def test_a_table_is_replaced_whole_or_not_at_all(tmp_path):
    (out := tmp_path / "out[1].csv").write_text("earlier")
    out.chmod(0o600)
    (tmp_path / ".out[1].csv.1.partial").write_text("left by a kill")
    with pytest.raises(pl.exceptions.ComputeError):
        write_table(pl.DataFrame({"nested": [[1]]}), out)
    assert out.read_text() == "earlier" and list(tmp_path.iterdir()) == [out]
    write_table(pl.DataFrame({"a": [1]}), out)
    assert out.read_text() == "a\n1\n" and out.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("name", ["everyday-en-de", "everyday-en", "enzymes"])
def test_a_failed_warm_up_leaves_no_thread(name, monkeypatch):
    monkeypatch.setattr("trine.text.engine.Batch.step", lambda *_, **__: 1 / 0)
    before = set(threading.enumerate())
    with pytest.raises(ZeroDivisionError):
        load_model(BUNDLED / name, Runtime())
    assert not [each for each in set(threading.enumerate()) - before if name in each.name]


def test_predict_runs_in_the_configured_precision(tmp_path, monkeypatch):
    (lines := tmp_path / "lines.txt").write_text("I am tired.\n")
    for precision in ("int8", "fp32"):
        monkeypatch.setenv("TRINE_PRECISION", precision)
        trine("predict everyday-en", lines, "--device cpu --out", tmp_path / f"{precision}.csv")
    assert (tmp_path / "int8.csv").read_text() != (tmp_path / "fp32.csv").read_text()


@pytest.mark.parametrize("name", ["cora-links", "rotated-digits", "everyday-en", "mutag"])
def test_only_node_models_take_edges(name, tmp_path):
    (file := tmp_path / "edges.csv").write_text("source,target\n0,1\n")
    for words in (["predict", "--out", tmp_path / "out.csv"], ["evaluate"]):
        with pytest.raises(InvalidInput, match="leave out --edges"):
            trine(*words, name, file, "--edges", file)
