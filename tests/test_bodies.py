"""Large matrices are parsed in pieces, with the results of parsing them whole."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from trine.api import bodies, matrices
from trine.errors import TrineError, validated
from trine.graphs.schemas import NodesRequest


def outcome(content, piece):
    with pytest.MonkeyPatch.context() as patch:
        for module in (bodies, matrices):
            patch.setattr(module, "PIECE_BYTES", piece)
        try:
            return repr(validated(NodesRequest, bodies.json_object(content)).model_dump())
        except TrineError as error:
            return str(error)


def body(rows, **spelling):
    x = np.random.default_rng(rows).standard_normal((rows, 3)).round(2).tolist()
    graph = {"x": x, "edge_index": [[0] * rows, [*range(rows)]]}
    return json.dumps({"graph": graph, "nodes": [0]}, **spelling).encode()


SPELLINGS = [{}, {"indent": 1}, {"separators": (",", ":")}, {"separators": (" , ", " : ")}]


@given(st.integers(1, 30), st.sampled_from(SPELLINGS), st.integers(40, 200))
def test_any_spelling_is_lifted(rows, spelling, piece):
    content = body(rows, **spelling)
    assert outcome(content, piece) == outcome(content, 10**6)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(matrices, "PIECE_BYTES", piece)
        assert [each.shape for each in matrices.lifted(content)[1].values()] == [
            (rows, 3),
            (2, rows),
        ]


@pytest.mark.parametrize("fault", ["]", "[", ",", "1,", '"]]",', "null,", "NaN,", "1e99", "[]", ""])
def test_a_fault_anywhere_gives_what_it_gives_whole(fault):
    content = body(6)
    for at in range(len(content)):
        changed = content[:at] + fault.encode() + content[at + (not fault) :]
        assert outcome(changed, 30) == outcome(changed, 10**6)


def test_a_matrix_that_is_no_graphs_stays_in_place():
    graph = {"nodes": [{"id": 1, "x": [[1, 2]] * 40}], "links": []}
    content = json.dumps({"graph": graph}).encode()
    assert outcome(content, 60) == outcome(content, 10**6)
