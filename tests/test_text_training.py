"""The text networks and their losses, fine-tuning, distilling, and shared or killed runs."""

import json
import re
import shutil
import subprocess
import sys
import time

import numpy as np
import pytest
import sacrebleu
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import load_file
from torch.nn import functional as F

from tests import tiny
from tests.commands import trine
from trine.errors import InvalidInput
from trine.runtime.bundle import BUNDLED, Bundle
from trine.runtime.registry import Registry
from trine.text.pull import pull
from trine.text.routes import Router
from trine.text.schemas import TranslateOptions
from trine.text.spec import WEIGHTS, TranslatorSpec
from trine.text.translator import Translator
from trine_training.optimizers import Muon
from trine_training.text.batches import PADDING, Batches
from trine_training.text.losses import consistent_loss, summed_loss
from trine_training.text.transformer import Transformer
from trine_training.text.translator import Corpus

SMALL = "--source en --target de --width 64 --encoder-layers 1 --decoder-layers 1"


@pytest.fixture(scope="module")
def words(tmp_path_factory):
    file = tmp_path_factory.mktemp("words") / "words.tsv"
    file.write_text("".join(f"{a}\t{b}\n" for a, b in tiny.word_pairs(600)), encoding="utf-8")
    return file


def network_of(bundle):
    shape = bundle.spec(TranslatorSpec).architecture
    return Transformer.holding(shape, load_file(bundle.folder / WEIGHTS), dropout=0)


def padded_batch():
    torch.manual_seed(0)
    source, target = torch.randint(4, 90, (3, 30)), torch.randint(4, 90, (3, 26))
    source[1, 9:] = target[2, 5:] = PADDING
    return source, target


@pytest.mark.parametrize("family", ["tiny_t5", "tiny_marian"])
def test_one_transformer_gives_the_logits_of_each_family(family, request):
    reference, _, bundle = request.getfixturevalue(family)
    source, previous = padded_batch()
    ours = network_of(bundle)(source, previous)[..., : tiny.VOCABULARY - 1]
    theirs = reference(source.clamp(min=0), source >= 0, previous.clamp(min=0)).logits[..., :-1]
    torch.testing.assert_close(ours[previous >= 0], theirs[previous >= 0], atol=2e-3, rtol=1e-4)


@pytest.mark.parametrize("smoothing", [0, 0.1])
@pytest.mark.parametrize("loss", [summed_loss, lambda *given: consistent_loss(*given, weight=5)])
def test_the_fast_losses_and_their_gradients_are_cross_entropys(tiny_t5, loss, smoothing):
    network, (source, target) = network_of(tiny_t5[2]), padded_batch()
    logits = network(source, target[:, :-1]).transpose(1, 2)
    plain = F.cross_entropy(
        logits, target[:, 1:], ignore_index=PADDING, reduction="sum", label_smoothing=smoothing
    )
    fast = loss(network, (source, target), smoothing)
    torch.testing.assert_close(fast, plain)
    gradients = (torch.autograd.grad(each, list(network.parameters())) for each in (fast, plain))
    torch.testing.assert_close(*gradients, atol=1e-2, rtol=1e-3)


@pytest.mark.parametrize("shape", [(32, 96), (96, 32)])
def test_muon_takes_the_steps_of_pytorchs(shape):
    torch.manual_seed(0)
    ours, theirs = ([torch.nn.Parameter(torch.ones(shape)) for _ in range(2)] for _ in range(2))
    optimizers = Muon(ours, 0.1), torch.optim.Muon(theirs, adjust_lr_fn="match_rms_adamw")
    for _ in range(3):
        for first, second in zip(ours, theirs, strict=True):
            first.grad = second.grad = torch.randn(shape)
        for optimizer in optimizers:
            optimizer.param_groups[0]["lr"] = 0.5
            optimizer.step()
    assert ours[0].std() > 0.15
    torch.testing.assert_close(ours, theirs, atol=0.03, rtol=0)  # theirs is in bfloat16


@given(
    lengths=st.lists(st.tuples(st.integers(0, 30), st.integers(2, 30)), min_size=1, max_size=40),
    budget=st.integers(1, 200),
)
def test_each_epoch_has_each_example_once_within_the_budget(lengths, budget):
    examples = [([at] * first, [at] * second) for at, (first, second) in enumerate(lengths)]
    batches, seen = Batches(examples, budget), []
    for step in range(len(batches), 2 * len(batches)):
        sides = batches.at(step)
        assert len(sides[0]) == 1 or max(side.numel() for side in sides) <= budget
        seen += zip(*([row[row >= 0].tolist() for row in side] for side in sides), strict=True)
    assert sorted(seen) == sorted(examples)


@pytest.mark.parametrize("family", ["t5", "marian"])
def test_fine_tuning_a_checkpoint_improves_it(family, words, tmp_path):
    checkpoint, target = tmp_path / family, "de"
    if family == "t5":
        tiny.save_t5(checkpoint)
    else:  # with the usual spread, its attention is saturated and learns little
        tiny.save_marian(checkpoint, target=target, spread=0.1)
    original = pull(str(checkpoint), tmp_path / "models")
    options = f"--source en --target {target} --steps 200 --batch-tokens 256 --dropout 0"
    options += " --learning-rate 0.003"
    trine("train translator", words, options, "--from", checkpoint, "--out", tmp_path / "own")
    tuned = Bundle.read(tmp_path / "own")
    scores = tuned.manifest.scores
    assert scores[f"test_chrf_en_{target}"] > scores[f"before_chrf_en_{target}"] + 10
    assert f"--from {checkpoint.name} " in tuned.manifest.provenance.command
    router = Router(Registry(map(Translator, [tuned, original])), {})
    route = router.route("en", TranslateOptions(source="en", target=target))
    assert route.legs[0].model.name == original.name


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--target fr --from everyday-en-de", "translates en-de, de-en, not en-fr"),
        ("--target de --from cora", "name a translator"),
        ("--target de --from everyday-en-de --width 64", "keeps the model's sizes"),
    ],
)
def test_a_starting_point_that_does_not_fit_is_refused(words, tmp_path, options, cause):
    with pytest.raises(InvalidInput, match=cause):
        trine("train translator", words, "--source en", options, "--out", tmp_path / "own")


def test_a_student_learns_its_teachers_translations(tmp_path):
    things = "dog cat house car book table door window garden tree horse bed".split()
    lines = [f"The {a} is here. I see the {a} and the {b}." for a in things for b in things]
    (text := tmp_path / "text.txt").write_text("\n".join(lines))
    command = ("train translator", text, "--source en --target de --teacher everyday-en-de")
    options = "--width 64 --steps 200 --dropout 0 --batch-tokens 256 --learning-rate 0.01"
    trine(*command, options, "--out", tmp_path / "student")
    manifest = Bundle.read(tmp_path / "student").manifest
    shape = manifest.spec["architecture"]
    assert shape["encoder_layers"] > 2 * shape["decoder_layers"]
    assert manifest.scores["teacher_chrf_en_de"] > 50
    whole = (taught := tmp_path / "student.taught").read_text()
    assert ["The dog is here.", "Der Hund ist hier."] in map(json.loads, whole.splitlines())
    # As a kill while the teacher works would leave it.
    (tmp_path / "student.checkpoint").unlink()
    taught.write_text(whole[: len(whole) // 2])
    trine(*command, "--steps 1 --resume --out", tmp_path / "student")
    assert taught.read_text() == whole


def test_evaluate_prints_sacrebleus_lines(tmp_path):
    (tmp_path / "a.en").write_text("The dog is here.\nI have a small red car.\n")
    (tmp_path / "a.de").write_text("Der Hund ist hier.\nIch habe einen roten Wagen.\n")
    files = tmp_path / "a.en", tmp_path / "a.de"
    copy = shutil.copytree(BUNDLED / "everyday-en-de", tmp_path / "copy")
    bleu, chrf = trine("evaluate", copy, *files, "--target de --record own").splitlines()
    version = re.escape(sacrebleu.__version__)
    found = re.match(rf"BLEU\|nrefs:1\|case:mixed\|.*tok:13a.*{version} = (\S+)", bleu)
    assert 20 < float(found[1]) < 100
    scores = Bundle.read(copy).manifest.scores
    assert scores["own_bleu_en_de"] == pytest.approx(float(found[1]), abs=0.01)
    assert "test_bleu_en_de" in scores
    assert re.match(rf"chrF2\|nrefs:1.*{version} = \d+", chrf)
    with pytest.raises(InvalidInput, match="en-de, de-en; choose one"):
        trine("evaluate everyday-en-de", *files)


def weights_in(out):
    return torch.load(f"{out}.checkpoint", weights_only=True)["network"]


def test_two_processes_give_the_weights_of_one_with_twice_the_batch(words, tmp_path):
    command = f"train translator {words} {SMALL} --dropout 0 --steps 12 --optimizer sgd"
    torchrun = "-m torch.distributed.run --standalone --local-addr 127.0.0.1 --nproc-per-node 2"
    shared = f"{torchrun} -m trine {command} --batch-tokens 150 --out {tmp_path}/two"
    subprocess.run([sys.executable, *shared.split()], check=True, timeout=240)
    for name, tokens in (("one", 300), ("half", 150)):
        trine(command, "--batch-tokens", tokens, "--out", tmp_path / name)
    two, one, half = (weights_in(tmp_path / name) for name in ("two", "one", "half"))
    torch.testing.assert_close(two, one, atol=1e-5, rtol=0)
    assert not torch.allclose(two["memory.weight"], half["memory.weight"], atol=1e-4)
    Bundle.read(tmp_path / "two").verify()


def test_a_killed_run_resumes_to_the_same_weights(words, tmp_path):
    command = f"train translator {words} {SMALL} --dropout 0.1 --steps 80 --batch-tokens 200"
    always_saving = (
        "from trine_training import loop; "
        "loop.CHECKPOINT_SECONDS = loop.TRAINING_PER_CHECKPOINT = 0; import trine.__main__"
    )
    killed = f"{command} --out {tmp_path}/killed".split()
    with subprocess.Popen([sys.executable, "-c", always_saving, *killed]) as process:
        while not (tmp_path / "killed.checkpoint").exists():
            assert process.poll() is None
            time.sleep(0.01)
        time.sleep(0.1)
        process.kill()
    assert not (tmp_path / "killed").exists()
    trine(*killed, "--resume")
    trine(command, "--out", tmp_path / "unbroken")
    torch.testing.assert_close(
        weights_in(tmp_path / "killed"), weights_in(tmp_path / "unbroken"), atol=0, rtol=0
    )


def test_a_resumed_run_keeps_its_checkpoints_width_and_optimizer(words, tmp_path):
    command = ("train translator", words, "--source en --target de --out", tmp_path / "own")
    trine(*command, "--steps 2 --width 64 --optimizer adamw")
    first = weights_in(tmp_path / "own")["memory.weight"]
    shutil.rmtree(tmp_path / "own")
    trine(*command, "--steps 3 --resume --learning-rate 1e-6")
    second = weights_in(tmp_path / "own")["memory.weight"]
    assert 0 < np.abs((first - second).numpy()).max() < 1e-4


def test_a_regional_target_may_be_spelt_with_an_underscore(words, tmp_path):
    small = SMALL.replace("--target de", "--target pt_BR")
    trine("train translator", words, small, "--steps 1 --out", tmp_path / "m")
    model = Translator(Bundle.read(tmp_path / "m"))
    assert model.direction("en", "pt-BR") is model.direction("EN", "pt_br") is not None


@pytest.mark.parametrize("heading", ["pt_BR", "pt-br"])
def test_a_header_may_spell_a_region_either_way(tmp_path, heading):
    (file := tmp_path / "pairs.csv").write_text(f"{heading},en\ncasa,house\n")
    assert Corpus(data=[file], source="en", target="pt_BR").read([file]) == [("house", "casa")]
