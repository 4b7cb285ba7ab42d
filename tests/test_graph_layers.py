"""Every layer: against PyG, exported against PyTorch, and under renumbering."""

from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from benchmarks.pyg import nn as pyg
from tests.random_graphs import CPU, STAR, WIDTH, graphs, inputs_of, random_graph, spec_with
from trine.graphs.network import GraphNetwork
from trine.graphs.structure import Graph, Groups, apart, merged
from trine.graphs.vicinity import Vicinity
from trine.runtime import kernels
from trine.runtime.sessions import Runtime
from trine_training.graphs.batches import graphs_of, sampled
from trine_training.graphs.layers import LAYERS, Shape
from trine_training.graphs.networks import FINGERPRINT, Design, Ensemble, build
from trine_training.graphs.sparse import batch_of, dropped
from trine_training.graphs.tracing import save_network

OUT, HEADS, HOPS = 6, 2, 3


def shaken(module):
    """No bias, ε or running statistic keeps its first value."""
    for name, values in module.state_dict().items():
        if values.is_floating_point():
            values += torch.rand_like(values) / 5 - (0 if "running_var" in name else 0.1)
    return module.eval()


def in_pyg(name, ours, x, edges, values, how):
    """PyG's layer with our weights. `edges` has a self-loop for each node."""
    width = None if values is None else values.shape[1]
    plain = edges[:, edges[0] != edges[1]]
    attention = {"heads": HEADS, "edge_dim": width, "bias": False}
    match name:
        case "gcn" | "sgc":
            theirs = pyg.SGConv(WIDTH, OUT, HOPS, bias=False) if name == "sgc" else None
            theirs = theirs or pyg.GCNConv(WIDTH, OUT, bias=False)
            theirs.lin.weight = ours.linear.weight
            return theirs(x, plain)
        case "appnp":
            return pyg.APPNP(HOPS, 0.1)(ours.linear(x), plain)
        case "chebnet":
            theirs = pyg.ChebConv(WIDTH, OUT, HOPS + 1, bias=False)
            for lin, term in zip(theirs.lins, ours.terms, strict=True):
                lin.weight = term.weight
            return theirs(x, plain, lambda_max=2.0)
        case "sage":
            theirs = pyg.GraphConv(WIDTH, OUT, aggr=how, bias=False)
            theirs.lin_rel, theirs.lin_root = torch.nn.Identity(), ours.own
            return theirs((ours.linear(x), x), edges)
        case "monet":
            theirs = pyg.GMMConv(WIDTH, OUT, 2, 3, root_weight=False, bias=False)
            theirs.root = None
            theirs.g.data, theirs.mu.data = ours.linear.weight.T, ours.means.view(3, 2)
            theirs.sigma.data = 1 / ours.precisions.view(3, 2)
            scale = torch.bincount(edges[1]).rsqrt()[edges.flip(0).T]
            given = scale if values is None else torch.cat([scale, values], 1)
            return theirs(x, edges, ours.place(given).tanh())
        case "gat":
            theirs = pyg.GATConv(WIDTH, OUT // HEADS, add_self_loops=False, **attention)
            theirs.lin.weight = ours.linear.weight
            theirs.att_src.data = ours.of_source.view(1, HEADS, -1)
            theirs.att_dst.data = ours.of_target.view(1, HEADS, -1)
            if width:
                theirs.att_edge.data.fill_(HEADS / OUT)
                theirs.lin_edge.weight.data = ours.edge.weight.repeat_interleave(OUT // HEADS, 0)
            return theirs(x, edges, values)
        case "gatv2":
            theirs = pyg.GATv2Conv(WIDTH, OUT // HEADS, add_self_loops=False, **attention)
            theirs.lin_l, theirs.lin_r, theirs.lin_edge = ours.linear, ours.own, ours.edge
            theirs.att.data = ours.vector.view(1, HEADS, -1)
            return theirs(x, edges, values)
        case "transformer":
            theirs = pyg.TransformerConv(WIDTH, OUT // HEADS, **attention)
            theirs.lin_query, theirs.lin_key, theirs.lin_value = ours.query, ours.key, ours.value
            theirs.lin_skip, theirs.lin_edge = ours.own, ours.edge
            return theirs(x, edges, values)
        case "gin":
            kind = pyg.GINEConv if width else pyg.GINConv
            theirs = kind(torch.nn.Identity(), ours.epsilon.item() - 1, aggr=how)
            return ours.update(theirs(x, edges, *([ours.edge(values)] if width else [])))
        case "mpnn":
            hidden = ours.own(x)[edges[1]] + ours.linear(x)[edges[0]]
            messages = (hidden + ours.edge(values) if width else hidden).relu()
            heard = pyg.aggr.MultiAggregation([how])(messages, edges[1])
            return ours.update(torch.cat([x, heard], 1))


@pytest.mark.parametrize(
    ("name", "how", "edge_values"),
    [
        (name, how, edge_values)
        for name, kind in LAYERS.items()
        if name not in ("graphnet", "deepsets")
        for how in (("sum", "mean", "max") if kind.aggregates else ("sum",))
        for edge_values in {False, kind.uses_edge_values}
    ],
)
def test_layers_and_their_gradients_match_pyg(name, how, edge_values):
    torch.manual_seed(0)
    spec = spec_with(edge_values=edge_values)
    ours = shaken(LAYERS[name](Shape(WIDTH, OUT, spec.edge_width, HEADS, HOPS, how)))
    for graph in (STAR, random_graph(30, 50), random_graph(4, 0)):
        inputs = inputs_of(spec, [graph])
        batch = batch_of(inputs, CPU)
        x = batch.x.requires_grad_()
        edges = torch.from_numpy(np.stack([inputs.neighbours.members, inputs.neighbours.owners]))
        results = ours(x, batch), in_pyg(name, ours, x, edges, batch.edge_x, how)
        assert_allclose(*(each.detach() for each in results), atol=1e-4)
        gradients = (torch.autograd.grad(each.sin().sum(), x)[0] for each in results)
        assert_allclose(*gradients, atol=1e-4)


@pytest.mark.parametrize("weighted", [False, True])
def test_the_sum_with_an_own_share_has_the_plain_gradients(weighted):
    inputs = inputs_of(spec_with(edge_values=weighted, weighted=weighted), [random_graph(30, 50)])
    batch, own = batch_of(inputs, CPU), torch.tensor([0.3], requires_grad=True)
    pairs, h = batch.neighbours, batch.x.requires_grad_()
    results = pairs.aggregate_with_own(h, "sum", own), pairs.aggregate(h, "sum") + own * h
    gradients = (torch.autograd.grad(each.sin().sum(), (h, own)) for each in results)
    for found, expected in zip(*gradients, strict=True):
        assert_allclose(found, expected, atol=1e-4)


def test_a_graphnet_block_matches_pygs_meta_layer():
    torch.manual_seed(0)
    ours = shaken(LAYERS["graphnet"](Shape(WIDTH, WIDTH, aggregation="mean")))
    inputs = inputs_of(spec_with(), [random_graph(9, 20), random_graph(5, 3)])
    edges = torch.from_numpy(np.stack([inputs.neighbours.members, inputs.neighbours.owners]))
    states = {"edge_x": torch.randn(edges.shape[1], WIDTH), "graph_x": torch.randn(2, WIDTH)}
    batch, mean = replace(batch_of(inputs, CPU), **states), pyg.global_mean_pool

    def of_edges(source, target, e, u, of):
        return (ours.own(target) + ours.linear(source) + ours.edge(e) + ours.context(u[of])).relu()

    def of_nodes(x, edges, e, u, of):
        return ours.update(torch.cat([x, mean(e, edges[1]), u[of]], 1)) + ours.bias

    def of_whole(x, edges, e, u, of):
        return ours.whole(torch.cat([u, mean(x, of), mean(e, of[edges[1]])], 1)).tanh()

    with torch.no_grad():
        h, after = ours.step(batch.x, batch)
        block = pyg.MetaLayer(of_edges, of_nodes, of_whole)
        expected = block(batch.x, edges, batch.edge_x, batch.graph_x, batch.graph_of)
    for state, theirs in zip((h, after.edge_x, after.graph_x), expected, strict=True):
        assert_allclose(state, theirs, atol=1e-5)


@torch.no_grad()
def test_a_directed_weighted_gcn_matches_pyg():
    graph = random_graph(20, 60)
    graph = graph.with_edges(graph.edges[0] != graph.edges[1])
    ours, theirs = LAYERS["gcn"](Shape(WIDTH, OUT)), pyg.GCNConv(WIDTH, OUT, bias=False)
    theirs.lin.weight = ours.linear.weight
    batch = batch_of(inputs_of(spec_with(edge_values=True, weighted=True), [graph]), CPU)
    expected = theirs(batch.x, torch.from_numpy(graph.edges), torch.from_numpy(graph.edge_x[:, 0]))
    assert_allclose(ours(batch.x, batch), expected, atol=1e-5)


EXPORTED = [
    *(
        (Design(layer=name, hops=2 if name in ("sgc", "chebnet", "appnp") else 1), {}, False)
        for name in LAYERS
    ),
    (Design(layer="gat", plain=True), {"edge_values": True}, False),
    (Design(layer="chebnet", plain=True, hops=2), {"edge_values": True, "weighted": True}, False),
    (Design(layer="mpnn", aggregation="max", recurrent=True), {"edge_values": True}, False),
    (Design(layer="gin", aggregation="sum"), {"edge_values": True}, True),
    (Design(layer="transformer"), {"edge_values": True}, True),
    (Design(layer="graphnet", recurrent=True), {"edge_values": True, "graph_values": True}, True),
    (Design(layer="deepsets", pooling=("max",)), {}, True),
    (Design(layer=FINGERPRINT), {"edge_values": True, "graph_values": True}, True),
]


@pytest.fixture(
    scope="module", params=EXPORTED, ids=lambda each: f"{each[0].name} {each[1:]}".lower()
)
def saved(request, tmp_path_factory):
    design, traits, pooled = request.param
    torch.manual_seed(0)
    spec, folder = spec_with(**traits), tmp_path_factory.mktemp("network")
    model = shaken(Ensemble([build(replace(design, width=8), spec, pooled=pooled)], [0.1]))
    save_network(folder, model, spec)
    return model, spec, folder, pooled


@pytest.fixture(scope="module")
def exported(saved):
    model, spec, folder, pooled = saved
    return model, spec, GraphNetwork(folder, spec, Runtime("cpu", 2), pooled=pooled), pooled


@settings(max_examples=15)
@given(graph=graphs | st.just(STAR), seed=st.integers(0, 100))
def test_the_export_matches_pytorch_and_ignores_the_order_of_nodes_and_edges(exported, graph, seed):
    model, spec, network, pooled = exported
    (outputs,) = network([graph])
    with torch.no_grad():
        assert_allclose(outputs, model(batch_of(inputs_of(spec, [graph]), CPU)), atol=1e-5)
    generator = np.random.default_rng(seed)
    order = generator.permutation(len(graph.x))
    mixed = graph.with_nodes(order).with_edges(generator.permutation(graph.edges.shape[1]))
    assert_allclose(network([mixed])[0], outputs if pooled else outputs[order], atol=1e-5)


def test_graphs_in_a_batch_are_answered_as_if_alone(exported):
    network, batch = exported[2], [random_graph(1, 0), random_graph(3, 2), random_graph(900, 4000)]
    for graph, together in zip(batch, network(batch), strict=True):
        assert np.isfinite(together).all()
        assert_allclose(together, network([graph])[0], atol=1e-5)


@pytest.mark.parametrize("compiled", {False, kernels.available()})
def test_stages_give_the_whole_networks_results(saved, monkeypatch, compiled):
    _, spec, folder, pooled = saved
    network = GraphNetwork(folder, spec, Runtime("cpu", 2), pooled=pooled)
    batch = [random_graph(1, 0), STAR, random_graph(300, 900)]
    expected = network(batch), network.vectors(batch)
    monkeypatch.setattr(kernels, "available", lambda: compiled)
    monkeypatch.setattr("trine.graphs.network.STAGED_ENTRIES", 0)
    monkeypatch.setattr("trine.graphs.stages.TABLE_ENTRIES", 64)
    assert_allclose(np.vstack(network(batch)), np.vstack(expected[0]), atol=2e-6, rtol=1e-5)
    # Scaling a short vector to unit length magnifies its rounding.
    assert_allclose(np.vstack(network.vectors(batch)), np.vstack(expected[1]), atol=1e-4)
    loops = [each for each in network._runner._stages()._stages if hasattr(each, "groups")]
    for loop in loops:  # only MoNet's have an operator that does not compile
        foreign = any(node.op_type == "Tanh" for node in loop._body.graph.node)
        assert bool(loop._kernel) == (compiled and not foreign)


@given(graph=graphs | st.just(STAR))
def test_counting_gives_the_neighbourhoods_that_sorting_does(graph):
    expected = Groups.neighbourhoods(len(graph.x), graph.edges)
    with mock.patch("trine.graphs.structure.COUNTED_EDGES", 0):
        found = Groups.neighbourhoods(len(graph.x), graph.edges)
    assert_array_equal(found.starts, expected.starts)
    assert_array_equal(found.members, expected.members)


def test_dropout_keeps_its_share_and_the_mean():
    torch.manual_seed(0)
    kept = dropped(torch.ones(40_001, 3), 0.7, training=True)
    assert_allclose((kept == 0).float().mean(0), 0.7, atol=0.01)
    assert_allclose(kept.mean(), 1, atol=0.02)


def test_repeats_and_self_loops_change_nothing(exported):
    _, spec, network, _ = exported
    graph = random_graph(12, 30)
    noisy = graph.with_edges(np.tile(np.arange(30), 3))
    noisy.edges[0, 60:] = noisy.edges[1, 60:]
    if not spec.directed:
        noisy.edges[:, 30:60] = graph.edges[::-1]
    assert_allclose(network([noisy])[0], network([graph])[0], atol=1e-6)


def test_many_edges_into_few_nodes_give_the_same_sums_each_time(exported):
    graph = random_graph(10_000, 100_000)
    graph.edges[1] %= 10
    assert_array_equal(exported[2]([graph])[0], exported[2]([graph])[0])


@pytest.mark.parametrize("saved", [each for each in EXPORTED if not each[2]], indirect=True)
@settings(max_examples=10)
@given(seed=st.integers(0, 1000))
def test_a_vicinity_gives_the_whole_graphs_answers(exported, seed):
    model, spec, network, _ = exported
    whole = random_graph(302, 330, seed)
    whole.edges[0, :3] = 301  # the last two nodes are new, and so are the first five edges
    is_new = (whole.edges.max(axis=0) >= 300) | (np.arange(330) < 5)
    stored = replace(whole.with_edges(~is_new), x=whole.x[:300])
    added = replace(whole.with_edges(is_new), x=whole.x[300:])
    asked, reach = np.array([301, 7, 300]), model.members[0].reach
    vicinity = Vicinity(stored, inputs_of(spec, [stored]).totals)
    part, held = vicinity.around(asked, reach, added)
    assert reach is None or len(held) < 250
    assert_allclose(
        network([part])[0][np.searchsorted(held, asked)], network([whole])[0][asked], atol=1e-5
    )


@given(graphs)
def test_tables_sum_what_the_adjacency_matrix_sums(graph):
    adjacency = np.eye(len(graph.x))
    adjacency[tuple(graph.edges)] = adjacency[tuple(graph.edges[::-1])] = 1
    groups = Groups.neighbourhoods(len(graph.x), graph.edges)
    tables, _, places = groups.tables(2048)
    sums = np.concatenate([graph.x[groups.members[table]].sum(axis=0) for table in tables])[places]
    assert_allclose(sums, adjacency @ graph.x, atol=1e-4)


def test_parallel_edges_with_other_values_all_count():
    edges, values = np.array([[0, 1, 0], [1, 0, 1]]), np.float32([[2], [2], [3]])
    groups = Groups.neighbourhoods(2, edges, values, values[:, 0])
    assert groups.totals.tolist() == [[3, 6], [3, 6]]
    groups = Groups.neighbourhoods(2, edges, values, values[:, 0], directed=True)
    assert groups.totals[:, 1].tolist() == [3, 6]


@given(st.lists(graphs, min_size=2, max_size=5))
def test_a_batch_cut_from_all_graphs_is_the_batch_of_its_graphs(batch):
    spec, sizes = spec_with(edge_values=True), np.array([len(each.x) for each in batch])
    cut = graphs_of(inputs_of(spec, batch), np.array([1, 0]))
    built = inputs_of(spec, apart(merged(batch), sizes)[1::-1])
    for name in ("x", "totals", "colours"):
        assert_array_equal(getattr(cut, name), getattr(built, name))
    for groups in (cut.neighbours, built.neighbours):
        assert_array_equal(groups.members, built.neighbours.members)
    assert_allclose(
        cut.neighbours.edge_x.sum(axis=0), built.neighbours.edge_x.sum(axis=0), 1e-3, 1e-3
    )


def test_sampled_sums_are_unbiased_and_exact_when_nothing_is_left_out():
    whole, seeds = inputs_of(spec_with(), [random_graph(60, 400)]), np.array([5, 50, 17])
    generator = np.random.default_rng(0)

    def smoothed(inputs):
        batch = batch_of(inputs, CPU)
        return batch.neighbours.smooth(batch.neighbours.smooth(batch.x)).numpy()

    exact = smoothed(whole)[seeds]
    assert_allclose(smoothed(sampled(whole, seeds, [40, 40], generator))[:3], exact, atol=1e-5)
    draws = [smoothed(sampled(whole, seeds, [3, 3], generator))[:3] for _ in range(600)]
    assert np.abs(draws[0] - exact).max() > 0.1
    assert_allclose(np.mean(draws, axis=0), exact, atol=0.04)


def test_sparse_features_give_the_dense_ones_outputs_and_gradients():
    graph = random_graph(30, 60)
    inputs = inputs_of(spec_with(), [Graph(graph.x * (graph.x > 1), graph.edges)])
    network = build(Design(layer="sage", plain=True), spec_with(), pooled=False).eval()
    results = [network(batch_of(inputs, CPU, sparse_x=each)) for each in (True, False)]
    assert_allclose(*(each.detach() for each in results), atol=1e-5)
    weight = network.layers[0].linear.weight
    assert_allclose(
        *(torch.autograd.grad(each.sin().sum(), weight)[0] for each in results), 0, 1e-4
    )


def test_colours_tell_apart_what_degrees_alone_cannot():
    path = np.stack([np.arange(6), np.arange(1, 7)])
    forks = [
        Graph(np.zeros((8, WIDTH), np.float32), np.hstack([path, [[at], [7]]])) for at in (2, 3, 4)
    ]
    first, middle, mirrored = (
        sorted(inputs_of(spec_with(), [each]).colours[:, -1].tolist()) for each in forks
    )
    assert first == mirrored != middle
