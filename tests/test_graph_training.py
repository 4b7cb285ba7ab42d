"""Training graph models, and using them through the command line and the routes."""

import json
from dataclasses import replace

import httpx
import numpy as np
import polars as pl
import pytest
import torch
from numpy.testing import assert_allclose
from sklearn.metrics import roc_auc_score
from typer.testing import CliRunner

from tests import tiny
from trine.api.app import create_app
from trine.cli import app as cli
from trine.errors import InvalidBundle, InvalidInput
from trine.graphs.files.readers import read_graphs, read_nodes
from trine.runtime.bundle import Bundle
from trine.runtime.scores import auc
from trine.settings import Settings
from trine_training.calibration import sharpness, softmax
from trine_training.graphs import recipes, search
from trine_training.graphs.command import Choices, train_nodes
from trine_training.graphs.designs import named
from trine_training.graphs.judging import finished
from trine_training.graphs.layers import LAYERS
from trine_training.graphs.problem import Reading, pose
from trine_training.options import Run

CHURN = Reading(target="churn")


def trine(*words):
    pieces = [part for word in words for part in (word.split() if type(word) is str else [word])]
    result = CliRunner().invoke(cli, list(map(str, pieces)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("graphs")
    accounts, payments = tiny.write_accounts(folder)
    people, knows = tiny.write_people(folder)
    pl.read_csv(people).select("id", "churn").write_csv(folder / "bare.csv")
    lines, table = (
        tiny.write_graph_lines(folder / "g.jsonl"),
        tiny.write_molecules(folder / "m.csv"),
    )
    for name, words in {
        "spend": ["nodes --nodes", accounts, "--edges", payments, "--target spend --directed"],
        "bare": ["nodes --nodes", folder / "bare.csv", "--edges", knows, "--target churn"],
        "heat": ["graphs", lines],
        "oxygens": ["graphs", table, "--target oxygens --task number"],
    }.items():
        layer = {"bare": "gcn", "heat": "graphnet --layers 1"}.get(name, "mpnn --layers 1")
        trine("train", *words, f"--layer {layer} --steps 200 --out", folder / "models" / name)
    return folder


@pytest.fixture
async def post(folder):
    app = create_app(Settings(models=folder / "models", offline=True, device="cpu", threads=2))
    async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://t") as client:

        async def post(route, **body):
            return (await client.post(f"/v1/graphs/{route}", json=body)).json()

        yield post
    app.state.shelf.close()


@pytest.mark.parametrize("name", ["spend", "heat", "oxygens"])
def test_numbers_are_learnt_from_edge_graph_and_atom_values(folder, name):
    manifest = Bundle.read(folder / "models" / name).manifest
    assert manifest.task.endswith("regression")
    assert manifest.scores["test_rmse"] < manifest.scores["test_rmse_of_mean"] / 2


@pytest.mark.anyio
async def test_a_directed_model_tells_paying_from_being_paid(folder, post):
    async def with_link(**ends):
        node = {"id": "new", "plan": "team", "age": None}
        add = {"nodes": [node], "links": [ends | {"weight": 3, "kind": "card"}]}
        return add, (await post("nodes", model="spend", add=add))["predictions"][0]["value"]

    add, paying = await with_link(source="new", target="a1")
    assert paying > 15 + (await with_link(source="a1", target="new"))[1]
    (influence,) = (await post("explain", model="spend", add=add, node="new"))["influences"]
    assert influence["id"] == "a1" and influence["effect"] > 15

    pl.DataFrame(add["nodes"]).write_csv(folder / "new.csv")
    pl.DataFrame(add["links"]).write_csv(folder / "links.csv")
    files = folder / "new.csv", "--edges", folder / "links.csv", "--out", folder / "out.parquet"
    trine("predict", folder / "models/spend", *files)
    assert pl.read_parquet(folder / "out.parquet").rows() == [("new", pytest.approx(paying, 1e-4))]
    del add["links"][0]["weight"]
    assert "add.links[0]: lacks the attributes weight" in (await post("nodes", add=add))["detail"]


@pytest.mark.anyio
async def test_nodes_without_features_are_known_by_their_company(folder, post):
    assert Bundle.read(folder / "models/bare").manifest.scores["test_accuracy"] > 0.9
    for friends, label in (("p0 p2 p4", "no"), ("p1 p3 p5", "yes")):
        links = [{"source": "new", "target": friend} for friend in friends.split()]
        reply = await post("nodes", add={"nodes": [{"id": "new"}], "links": links})
        assert (reply["model"], reply["predictions"][0]["label"]) == ("bare", label)
    strangers = await post("nodes", model="bare", graph={"nodes": [{"id": "x"}], "links": []})
    assert "predicts from its stored nodes' targets" in strangers["detail"]


def test_held_out_targets_reach_no_input(folder):
    problem = pose(read_nodes(folder / "bare.csv", folder / "knows.csv", "churn"), CHURN, 0)
    assert np.flatnonzero(np.isfinite(problem.raw.known)).tolist() == problem.split.train.tolist()


@pytest.mark.anyio
async def test_predict_gives_the_routes_answers_and_keeps_text_as_text(folder, post):
    (folder / "in.csv").write_text("name,smiles\n=1+1,CCO\nbroken,C(\n-5,OCCO\n")
    trine(
        "predict oxygens",
        folder / "in.csv",
        "--out",
        folder / "o.csv",
        "--models",
        folder / "models",
    )
    table = pl.read_csv(folder / "o.csv")
    assert table["name"].to_list() == ["'=1+1", "broken", "-5"]
    assert table["error"].is_null().to_list() == [True, False, True]
    reply = await post("classify", model="oxygens", graphs=[{"smiles": "CCO"}, {"smiles": "OCCO"}])
    assert_allclose(table["value"].drop_nulls(), [p["value"] for p in reply["predictions"]], 1e-4)
    with pytest.raises(InvalidInput, match="is an input"):
        trine("predict bbbp", folder / "in.csv", "--out", folder / "in.csv")

    graph = json.loads((folder / "g.jsonl").read_text().splitlines()[3])
    trine("predict", folder / "models/heat", folder / "g.jsonl", "--out", folder / "o.tsv")
    (prediction,) = (await post("classify", model="heat", graphs=[graph]))["predictions"]
    written = pl.read_csv(folder / "o.tsv", separator="\t")["value"][3]
    assert written == pytest.approx(prediction["value"], 1e-4)


@pytest.mark.anyio
async def test_the_atoms_that_matter_are_named(post):
    reply = await post("explain", model="oxygens", graph={"smiles": "CCCCC(O)CCc1ccccc1"})
    assert (reply["influences"][0]["id"], reply["influences"][0]["element"]) == (5, "O")


def test_evaluate_scores_the_rows_marked_test(folder):
    data = read_nodes(folder / "accounts.csv", folder / "payments.csv", "spend")
    test = pose(data, Reading(target="spend"), 0).split.test
    marks = np.where(np.isin(np.arange(len(data.examples)), test), "test", "train")
    data.examples.cells.with_columns(split=marks).write_csv(folder / "marked.csv")
    output = trine("evaluate", folder / "models/spend", folder / "marked.csv")
    expected = Bundle.read(folder / "models/spend").manifest.scores["test_rmse"]
    assert float(output.split()[1]) == pytest.approx(expected, abs=1e-3)


@pytest.fixture(scope="module")
def people(folder):
    return pose(read_nodes(folder / "people.csv", folder / "knows.csv", "churn"), CHURN, 0)


def accuracy(problem, trial):
    return (finished(problem, trial.test).argmax(1) == problem.targets[problem.split.test]).mean()


@pytest.mark.parametrize("layer", [name for name in LAYERS if name != "deepsets"])
@pytest.mark.parametrize("sampled", [False, True])
def test_every_layer_learns_from_the_graph(people, layer, sampled, tmp_path, monkeypatch):
    monkeypatch.setattr(recipes, "WHOLE_ENTRIES", 0 if sampled else 10**6)
    monkeypatch.setattr(recipes, "SAMPLED_NODES", 25 * recipes.SEEDS)
    run = Run(out=tmp_path / "model", steps=30)
    assert (
        accuracy(people, search.run_trial(people, named(layer, people), run, tested=True)) >= 0.875
    )


def test_a_resumed_search_ends_where_an_unbroken_one_does(people, tmp_path, monkeypatch):
    monkeypatch.setattr(search, "MORE_TRIALS", 1)
    designs = [named(layer, people) for layer in ("deepsets", "gcn", "sage")]
    unbroken = search.search(people, designs, Run(out=tmp_path / "a", steps=10), 0)
    assert len(unbroken) == 4
    search.search(people, designs[:2], Run(out=tmp_path / "b", steps=10), 0)
    saved = (tmp_path / "b.trials/1 gcn 2×64.checkpoint").stat().st_mtime_ns
    resumed = search.search(people, designs, Run(out=tmp_path / "b", steps=10, resume=True), 0)
    assert [each.loss for each in resumed] == [each.loss for each in unbroken]
    assert (tmp_path / "b.trials/1 gcn 2×64.checkpoint").stat().st_mtime_ns == saved


def test_calibration_recovers_the_true_temperature():
    generator = np.random.default_rng(0)
    logits = generator.normal(0, 2, (5000, 4))
    classes = (softmax(logits).cumsum(1) < generator.random((5000, 1))).sum(1)
    assert sharpness(5 * logits, classes) == pytest.approx(1 / 5, rel=0.06)


@pytest.mark.parametrize("classes", [2, 4])
def test_auc_matches_scikit_learn_with_ties(classes):
    generator = np.random.default_rng(0)
    probabilities = softmax(generator.integers(3, size=(300, classes)).astype(float))
    truth = generator.integers(classes, size=300)
    given = probabilities[:, 1] if classes == 2 else probabilities
    assert auc(probabilities, truth) == pytest.approx(
        roc_auc_score(truth, given, multi_class="ovr")
    )


def test_other_edge_values_graph_values_or_direction_do_not_resume(tmp_path):
    problem = pose(read_graphs(tiny.write_graph_lines(tmp_path / "g.jsonl")), Reading(), 0)
    design, run = named("gcn", problem), Run(out=tmp_path / "m", steps=1, resume=True)
    search.run_trial(problem, design, run)
    raw, spec = problem.raw, problem.spec
    for other in (
        replace(problem, raw=replace(raw, edge_x=raw.edge_x + 1)),
        replace(problem, raw=replace(raw, graph_x=raw.graph_x + 1)),
        replace(problem, spec=spec.model_copy(update={"directed": True})),
    ):
        with pytest.raises(InvalidBundle, match="is not this run's"):
            search.run_trial(other, design, run)
    assert search.run_trial(problem, design, replace(run, steps=2)).steps


def test_a_checkpoint_without_flags_for_binary_blanks_resumes_again_and_again(tmp_path):
    nodes, edges = tiny.write_people(tmp_path)
    nodes.write_text(nodes.read_text().replace(",1,no", ",,no", 3))
    run = Run(out=tmp_path / "m", steps=1)
    problem = pose(read_nodes(nodes, edges, "churn"), replace(CHURN, binary_blanks=False), 0)
    search.run_trial(problem, named("gcn", problem), run)
    contents = torch.load(run.checkpoint)
    del contents["input"]
    torch.save(contents, run.checkpoint)
    for steps, resume, flagged in ((2, True, []), (3, True, []), (1, False, ["member"])):
        again = replace(run, steps=steps, resume=resume)
        bundle = train_nodes(nodes, edges, CHURN, Choices(layer="gcn"), again)
        assert bundle.manifest.spec["features"]["flagged"] == flagged
