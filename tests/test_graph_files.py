"""Graph files as people save them give the clean file's result, or an error with the cause."""

import gzip
import json
import shutil

import networkx as nx
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests import tiny
from trine.errors import InvalidInput
from trine.graphs.files.readers import read_graphs, read_nodes
from trine.graphs.files.tables import Table
from trine.graphs.parsing import parse
from trine.graphs.schemas import GraphBody
from trine.graphs.structure import apart
from trine_training.graphs.fitting import fit_features, labels_of
from trine_training.graphs.problem import Reading, pose
from trine_training.graphs.splits import split_of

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
    "an edge list": lambda text: (
        text.replace("source,target", "# who knows whom").replace(",", " ")
        if "source" in text
        else text
    ),
}


def people(nodes, edges=None, **reading):
    return pose(read_nodes(nodes, edges, "churn"), Reading(target="churn", **reading), seed=0)


def assert_same(problem, clean):
    assert (problem.ids, problem.spec.labels) == (clean.ids, clean.spec.labels)
    assert_array_equal(problem.targets, clean.targets)
    assert_allclose(problem.inputs.x, clean.inputs.x, atol=1e-6)
    assert_array_equal(problem.inputs.neighbours.members, clean.inputs.neighbours.members)


@pytest.mark.parametrize("change", SAVED_AS.values(), ids=SAVED_AS)
def test_tables_as_people_save_them(tmp_path, change):
    files = tiny.write_people(tmp_path)
    clean = people(*files)
    for file in files:
        file.write_bytes(change(file.read_text()).encode())
    assert_same(people(*files), clean)


def test_every_format_gives_the_same_graph(tmp_path):
    nodes, edges = tiny.write_people(tmp_path)
    clean, graph = people(nodes, edges), nx.Graph()
    graph.add_nodes_from((row.pop("id"), row) for row in pl.read_csv(nodes).to_dicts())
    graph.add_edges_from(pl.read_csv(edges).rows())
    nx.write_graphml(graph, tmp_path / "people.graphml")
    (tmp_path / "people.JSON").write_text(json.dumps(nx.node_link_data(graph)))
    (tmp_path / "people.csv.gz").write_bytes(gzip.compress(nodes.read_bytes()))
    for file in (nodes, edges):
        pl.read_csv(file).write_parquet(file.with_suffix(".parquet"))
    for names in (
        ["people.graphml"],
        ["people.JSON"],
        ["people.csv.gz", "knows.parquet"],
        ["people.parquet", "knows.csv"],
    ):
        assert_same(people(*(tmp_path / name for name in names)), clean)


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
        people(*files)


def test_points_beside_decimal_commas_are_not_guessed_at(tmp_path):
    nodes, edges = tiny.write_people(tmp_path)
    text = SAVED_AS["semicolons and decimal commas"](nodes.read_text())
    nodes.write_text(text + "new;20,5;1.234;no")
    with pytest.raises(InvalidInput, match=r"line 122, column 'member': '1\.234' is ambiguous"):
        people(nodes, edges)


def test_the_split_column_is_kept_and_is_no_feature(tmp_path):
    nodes, edges = tiny.write_people(tmp_path)
    marks = ["split", *["Train"] * 20, *["val"] * 30, *["test"] * 40, *[""] * 30]
    rows = zip(nodes.read_text().split(), marks, strict=True)
    nodes.write_text("".join(f"{row},{mark}\n" for row, mark in rows))
    problem = people(nodes, edges)
    assert problem.spec.features.columns == ["age", "member"]
    assert_array_equal(np.concatenate([*vars(problem.split).values()]), np.arange(90))
    assert (len(problem.split.train), len(problem.split.test)) == (20, 40)


def table_of(**columns):
    text = {name: [None if v is None else str(v) for v in cells] for name, cells in columns.items()}
    return Table.of("table", pl.DataFrame(text, dict.fromkeys(text, pl.String)), "line")


def test_ids_are_dropped_and_codes_are_categories():
    generator, count = np.random.default_rng(0), 200
    features = fit_features(
        table_of(
            row=np.arange(count) * 3,
            number=generator.permutation(count) + 1000,
            customerId=generator.integers(10**9, size=count),
            email=[f"user{at}@example.org" for at in range(count)],
            country=["DE"] * count,
            note=[None] * count,
            region_id=generator.integers(4, size=count),
            city=["Oslo", "oslo", "Oslo", "Lima", "NA"] * (count // 5),
            income=np.exp(generator.normal(10, 2, count)).round(),
            age=[None, *generator.integers(18, 80, count - 1)],
        )
    )
    assert set(features.dropped) == {"row", "number", "customerId", "email", "country", "note"}
    assert features.levels["city"] == ["Oslo", "Lima"] and len(features.levels["region_id"]) == 4
    assert (list(features.logged), features.flagged) == (["income"], ["age"])
    given = {"region_id": 2, "city": "OSLO", "income": 5e4}
    others = [given | {"region_id": "2", "city": "Oslo", "age": None}, given | {"city": "Rome"}]
    first, same, unseen = features.scaled(features.from_attributes([given, *others], "{}"))
    assert_array_equal(first, same)
    assert (first - unseen).sum() == 1


@pytest.mark.parametrize(
    ("values", "labels"),
    [
        (["yes", "yes", "Yes", "no", "NA", None], ["no", "yes"]),
        (["0.0", "1.0"], ["0.0", "1.0"]),
        (range(40), sorted(map(str, range(40)))),
        (range(18, 80), []),
        ([0.5, 1.25, 2, "-"], []),
    ],
)
def test_a_targets_values_say_whether_it_is_a_number(values, labels):
    assert labels_of(table_of(y=list(values) * 10), "y", numeric=None) == labels


def test_tables_and_requests_code_values_alike(tmp_path):
    nodes, edges = tiny.write_accounts(tmp_path)
    problem = pose(read_nodes(nodes, edges, "spend"), Reading(target="spend"), seed=0)
    spec, rows, links = problem.spec, pl.read_csv(nodes), pl.read_csv(edges)
    assert spec.weight.column == "weight" and list(spec.edge_features.levels) == ["kind"]
    by_name = {"nodes": rows.to_dicts(), "links": links.to_dicts()}
    by_place = {
        "x": list(map(list, rows.drop("id", "spend").rows())),
        "edge_index": problem.raw.edges.tolist(),
        "edge_attr": list(map(list, links.drop("source", "target").rows())),
    }
    for form in (by_name, by_place):
        graph, _ = parse(GraphBody(**form), spec)
        assert_array_equal(spec.features.scaled(graph.x), problem.inputs.x)
        assert_array_equal(graph.edge_x, problem.raw.edge_x)
    del by_place["edge_attr"]
    with pytest.raises(InvalidInput, match="trained on edge features"):
        parse(GraphBody(**by_place), spec)


def test_a_tu_zip_reads_as_its_folder_and_splits_without_overlap(tmp_path):
    folder = tiny.write_tu(tmp_path / "SHAPES")
    shutil.make_archive(tmp_path / "shapes", "zip", tmp_path, "SHAPES")
    for path in (folder, tmp_path / "shapes.zip"):
        problem = pose(read_graphs(path), Reading(), 0)
        assert problem.spec.labels == ["-1", "1"]
        assert problem.spec.features.columns == ["label=2", "label=5"]
        second = apart(problem.raw, problem.sizes)[1]
        assert second.edges.tolist() == [[0, 1, 2, 3, 4], [1, 2, 3, 4, 0]]
        assert second.x[:2].tolist() == [[1, 0], [0, 1]]
        assert sorted(np.concatenate([*vars(problem.split).values()])) == list(range(60))
    (folder / "SHAPES_A.txt").unlink()
    with pytest.raises(InvalidInput, match=r"lacks NAME_A\.txt"):
        read_graphs(folder)


def test_a_line_of_graphs_can_be_posted_as_it_is(tmp_path):
    lines = tiny.write_graph_lines(tmp_path / "graphs.jsonl")
    problem = pose(read_graphs(lines), Reading(), 0)
    spec = problem.spec
    assert (spec.target, list(spec.graph_features.places)) == ("y", ["heat"])
    for line, read in zip(
        lines.read_text().splitlines(), apart(problem.raw, problem.sizes), strict=True
    ):
        posted, _ = parse(GraphBody(**json.loads(line)), spec)
        for name, values in vars(read).items():
            assert_array_equal(getattr(posted, name), values)
    lines.write_text(lines.read_text() + '\n{"x": [[1]], "edge_index": [[0], [4]]}')
    with pytest.raises(InvalidInput, match="line 82: edge_index: edge 0 names node 4"):
        read_graphs(lines)


@pytest.mark.parametrize("header", ["mol,grade\n", "grade,SMILES\n", ""])
def test_molecules_are_found_and_bad_rows_listed(tmp_path, header, caplog):
    cells = [("CCO", "B"), ("C1CC", "C"), ("c1ccccc1", "B"), ("C CO", "C"), ("CN", "C")]
    rows = (",".join(row[::-1] if header.startswith("grade") else row) for row in cells)
    (file := tmp_path / "molecules.csv").write_text(header + "\n".join(rows))
    data = read_graphs(file)
    assert (data.sizes.tolist(), list(data.skipped)) == ([3, 6, 2], [1, 3])
    assert f"line {2 + bool(header)}: 'C1CC' is not valid SMILES" in caplog.text


def test_a_scaffold_is_in_one_part_only(tmp_path):
    data = read_graphs(tiny.write_molecules(tmp_path / "molecules.csv"), scaffolds=True)
    split = pose(data, Reading(target="oxygens"), 0).split
    parts = [{data.families[row] for row in rows} for rows in vars(split).values()]
    assert all(parts) and sum(map(len, parts)) == len(set(data.families)) == 13


def test_a_rare_class_is_in_every_part():
    targets = np.float32([1] * 35 + [0] * 965 + [np.nan] * 50)
    train, validation, test = vars(split_of(targets, None, None, seed=0)).values()
    assert (len(train), len(validation), len(test)) == (800, 100, 100)
    assert {targets[validation].sum(), targets[test].sum()} <= {3, 4}


@pytest.mark.parametrize("first", [7, 2**62, 2**63, 10**40])
def test_whole_numbers_stay_exact_as_ids(tmp_path, first):
    ids, graph = [first, first + 1], {"x": [[1]], "edge_index": [[], []]}
    (file := tmp_path / "g.jsonl").write_text("\n".join(json.dumps(graph | {"id": x}) for x in ids))
    assert read_graphs(file).names.write_csv().split() == ["id", *map(str, ids)]


@pytest.mark.parametrize("id_column", ["id", "person"])
def test_a_first_edge_is_not_taken_for_a_header(tmp_path, id_column):
    (nodes := tmp_path / "nodes.csv").write_text(f"age,{id_column}\n30,0\n40,1\n50,2\n")
    (edges := tmp_path / "edges.txt").write_text("0 1 1\n1 2 5\n")
    assert read_nodes(nodes, edges, None).edges.tolist() == [[0, 1], [1, 2]]
    edges.write_text("0 9 1\n1 2 5\n")
    with pytest.raises(InvalidInput, match=r"line 1.*no node has the id '9'"):
        read_nodes(nodes, edges, None)


def test_a_blank_among_zeros_and_ones_is_unknown_unless_no_zero_is_written():
    features = fit_features(table_of(member=[1, 1, 0, None], ticked=[1, None, 1, None]))
    assert (features.fill, features.flagged) == ([1, 0], ["member"])
    assert features.scaled(np.float32([[np.nan] * 2, [0, 1]])).tolist() == [[1, 0, 1], [0, 1, 0]]
