"""Pulling checkpoints, and which translator then answers."""

import json
import shutil

import numpy as np
import onnx
import pytest
import torch
import transformers
from onnxruntime import InferenceSession

from tests.test_engine import decode, generate
from trine.errors import InvalidBundle, InvalidInput
from trine.runtime.bundle import BUNDLED
from trine.runtime.sessions import Runtime
from trine.settings import Settings
from trine.shelf import Shelf
from trine.text.loading import open_network
from trine.text.pull import pull
from trine.text.routes import Router
from trine.text.schemas import TranslateRequest
from trine.text.search import Sentence
from trine.text.spec import TranslatorSpec

NEWS = [
    "The council postponed its vote on the new bridge until the costs are known.",
    "Prices rose by 2.4 percent in March, more than most economists had expected.",
    "She has never been to Paris.",
]


def test_a_bundle_holds_valid_graphs_and_its_weights_once(tiny_t5):
    _, checkpoint, bundle = tiny_t5
    for graph in ("encoder.onnx", "decoder.onnx"):
        onnx.checker.check_model(bundle.folder / graph)
    shape, tokens = bundle.spec(TranslatorSpec).architecture, {"tokens": np.array([[5, 9, 1]])}
    stored = InferenceSession(bundle.folder / "encoder.onnx", providers=["CPUExecutionProvider"])
    served = open_network(bundle.folder, shape, Runtime(precision="fp32")).solo.encoder
    np.testing.assert_allclose(stored.run(None, tokens), served.outputs(tokens), atol=1e-5)
    size = sum(path.stat().st_size for path in bundle.folder.glob("*.[os]*"))
    assert size < 1.2 * (checkpoint / "model.safetensors").stat().st_size
    assert bundle.manifest.provenance.command == "trine pull tiny-t5"


@pytest.mark.parametrize(
    ("file", "contents", "cause"),
    [
        ("config.json", json.dumps({"model_type": "bart"}), "model_type"),
        ("config.json", json.dumps({"model_type": "t5"}), "no translation task"),
        ("model.safetensors", "cut short", "cannot read"),
        ("spiece.model", None, "no spiece.model"),
    ],
)
def test_a_bad_checkpoint_is_named_and_leaves_nothing(tiny_t5, tmp_path, file, contents, cause):
    broken = shutil.copytree(tiny_t5[1], tmp_path / "broken")
    (broken / file).write_text(contents) if contents else (broken / file).unlink()
    with pytest.raises(InvalidBundle, match=cause):
        pull(str(broken), tmp_path / "models")
    assert not list((tmp_path / "models").iterdir())


def test_without_a_hub_the_server_says_so_and_serves_the_rest(tmp_path, monkeypatch, caplog):
    def unreachable(*_, **__):
        raise ConnectionError("no route to the hub")

    monkeypatch.setattr("trine.text.pull.get_hf_file_metadata", unreachable)
    monkeypatch.setattr("trine.text.pull.hf_hub_download", unreachable)
    shelf = Shelf(Settings(models=tmp_path, device="cpu"))
    assert "Could not pull t5-small" in caplog.text
    assert shelf.registry["everyday-en-de"].queue.working
    shelf.close()


def test_which_translator_answers(tiny_t5, tmp_path):
    shutil.copytree(tiny_t5[2].folder, tmp_path / "pulled")
    shutil.copytree(BUNDLED / "everyday-en-de", tmp_path / "a-users-own")
    shelf = Shelf(Settings(models=tmp_path, offline=True, device="cpu"))

    def chosen(source, target, configured=None, model=None):
        request = TranslateRequest(text="", source=source, target=target, model=model)
        return Router(shelf.registry, configured or {}).describe([], request)

    assert chosen("en", "de") == "pulled"
    assert chosen("de", "en") == "everyday-en-de"
    assert chosen("en-US", "de", {"en-de": "a-users-own"}) == "a-users-own"
    assert chosen("en", "de", {"en-de": "pulled"}, model="a-users-own") == "a-users-own"
    with pytest.raises(InvalidInput, match="loaded pairs: de-en, en-de"):
        chosen("en", "ja")
    shelf.close()


@pytest.mark.hub
@pytest.mark.parametrize("beams", [1, 4])
def test_t5_small_gives_the_tokens_of_transformers(t5_small, beams):
    tokenizer = transformers.AutoTokenizer.from_pretrained("google-t5/t5-small")
    reference = transformers.T5ForConditionalGeneration.from_pretrained("google-t5/t5-small")
    prompts = [f"translate English to German: {text}" for text in NEWS]
    sentences = [Sentence(tokens, beams, 80) for tokens in tokenizer(prompts).input_ids]
    with torch.no_grad():
        expected = [generate(reference, sentence) for sentence in sentences]
    assert [result.tokens for result in decode(t5_small, "fp32", sentences)] == expected
