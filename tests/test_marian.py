"""Marian checkpoints, against `transformers`."""

import json
import shutil
import sys

import numpy as np
import pytest
import torch
import transformers
from typer.testing import CliRunner

from tests import tiny
from tests.test_engine import decode, generate
from trine.catalog import list_translators
from trine.cli import app as cli
from trine.errors import InvalidBundle
from trine.runtime.bundle import Bundle
from trine.settings import Settings
from trine.text.pull import pull
from trine.text.routes import Router
from trine.text.schemas import TranslateOptions
from trine.text.spec import TranslatorSpec
from trine.text.tokenizer import Tokenizer


@pytest.fixture
def checkpoint(tiny_marian, tmp_path):
    return shutil.copytree(tiny_marian[1], tmp_path / "opus-mt-en-es")


@pytest.mark.parametrize("beams", [1, 4])
def test_unquantised_tokens_are_those_of_transformers(tiny_marian, beams):
    reference, _, bundle = tiny_marian
    sentences = tiny.sentences(24, [beams], vocabulary=tiny.VOCABULARY - 1)
    results = decode(bundle, "fp32", sentences)
    assert [result.tokens for result in results] == [generate(reference, s) for s in sentences]
    assert {result.complete for result in results} == {True, False}
    for sentence, result in zip(sentences, results, strict=True):
        labels = torch.tensor([result.tokens + [0] * result.complete])
        logits = reference(torch.tensor([sentence.tokens]), labels=labels).logits[0, :, :-1]
        loss = torch.nn.functional.cross_entropy(logits, labels[0])
        assert result.score == pytest.approx(-loss.item(), abs=1e-3)


@pytest.mark.parametrize("precision", ["int8", "fp16"])
def test_other_precisions_stay_close(tmp_path, precision):
    tiny.save_marian(tmp_path / "calm", spread=0.15)  # larger random weights amplify any rounding
    bundle = pull(str(tmp_path / "calm"), tmp_path / "m")
    sentences = [tiny.Sentence(each.tokens, 1, 4) for each in tiny.sentences(60, [1])]
    exact, rough = (decode(bundle, each, sentences) for each in ("fp32", precision))
    pairs = list(zip(exact, rough, strict=True))
    gaps = [abs(a.score - b.score) for a, b in pairs if a.tokens == b.tokens]
    assert len(gaps) >= 45 and 0 < np.median(gaps) < 0.02


@pytest.mark.filterwarnings("ignore:Recommended")
def test_the_tokenizer_is_that_of_transformers(tiny_marian):
    theirs = transformers.MarianTokenizer.from_pretrained(tiny_marian[1])
    ours = Tokenizer.read(tiny_marian[2].folder)
    for text in ("red dog runs", "Katze schläft, Zebra"):
        assert [*ours.encode(text), 0] == theirs(text).input_ids
    tokens = [*ours.encode("red dog"), 80]
    assert ours.decode(tokens) == theirs.decode(tokens) == "red dog más2"


def test_a_pytorch_file_gives_the_same_bundle(tiny_marian, checkpoint, tmp_path):
    (checkpoint / "model.safetensors").unlink()
    torch.save(tiny_marian[0].state_dict(), checkpoint / "pytorch_model.bin")
    with pytest.raises(InvalidBundle, match="`train` extra"):
        pull(str(checkpoint), tmp_path / "m")
    command = ["pull", str(checkpoint), "--models", str(tmp_path / "m")]
    assert CliRunner().invoke(cli, command).exit_code == 0
    assert Bundle.read(tmp_path / "m/opus-mt-en-es").manifest.files == tiny_marian[2].manifest.files
    torch.save({"code": sys.exit}, checkpoint / "pytorch_model.bin")
    assert "more than tensors" in str(CliRunner().invoke(cli, command).exception)
    assert [path.name for path in (tmp_path / "m").iterdir()] == ["opus-mt-en-es"]


@pytest.mark.parametrize(
    ("file", "change", "cause"),
    [
        ("config.json", {"share_encoder_decoder_embeddings": False}, "share_encoder_decoder"),
        ("config.json", {"d_model": 32}, "implies"),
        ("config.json", {"decoder_layers": 3}, "cannot read"),
        ("vocab.json", {"beyond": 500}, "cannot read"),
        ("source.spm", None, "cannot read"),
        ("model.safetensors", None, "cannot read"),
    ],
)
def test_a_bad_checkpoint_leaves_nothing(checkpoint, tmp_path, file, change, cause):
    content = (checkpoint / file).read_bytes()
    changed = json.dumps(json.loads(content) | change).encode() if change else content[:999]
    (checkpoint / file).write_bytes(changed)
    with pytest.raises(InvalidBundle, match=cause):
        pull(str(checkpoint), tmp_path / "m")
    assert not list((tmp_path / "m").iterdir())


def test_target_tags_become_directions_and_marian_comes_first(tmp_path):
    tags = [">>deu<<", ">>pt_BR<<", ">>cmn_Hant<<", ">>cmn_Hans<<"]
    tiny.save_marian(tmp_path / "many", "eng", "mul", tags, activation="relu")
    spec = pull(str(tmp_path / "many"), tmp_path / "m").spec(TranslatorSpec)
    assert {each.target: each.prefix for each in spec.directions} == {
        **{"de": [78], "pt-br": [79], "pt": [79]},
        **{"zh-hant": [80], "zh-hans": [81], "zh": [81]},
    }
    router = Router(list_translators(Settings(models=tmp_path / "m"), None), {})
    for source, target, names in (("en", "de", "many"), ("de", "pt", "everyday-en-de+many")):
        assert router.describe([], TranslateOptions(source=source, target=target)) == names


def test_a_family_of_source_languages_has_to_be_named(tmp_path):
    tiny.save_marian(folder := tmp_path / "opus-mt-ROMANCE-en", "ROMANCE", "en")
    with pytest.raises(InvalidBundle, match="--source"):
        pull(str(folder), tmp_path / "m")
    spec = pull(str(folder), tmp_path / "m", source="fr,es").spec(TranslatorSpec)
    assert [(each.source, each.target) for each in spec.directions] == [("fr", "en"), ("es", "en")]
