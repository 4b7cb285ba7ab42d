"""PyG's AttentiveFP on a Trine problem: the same split, and the same atom and bond features."""

import time

import torch
from torch.nn import functional as F

from benchmarks.pyg import Batch, Data, DataLoader, nn
from trine.graphs.structure import apart
from trine.runtime.cpus import usable_cpus
from trine.runtime.scores import measure
from trine_training.graphs.judging import finished
from trine_training.graphs.problem import Problem

# The width and batch size of PyG's example, and a smaller network that gets more steps.
SETTINGS = ((200, 200), (64, 64))


def attentive_fp(problem: Problem, seed: int, minutes: float, metric: str) -> float:
    """Each setting gets all of the minutes. Validation chooses the setting and the epoch."""
    torch.set_num_threads(usable_cpus())
    spec, graphs = problem.spec, []
    for graph, target in zip(apart(problem.raw, problem.sizes), problem.targets, strict=True):
        edges = torch.from_numpy(graph.edges)
        graphs.append(
            Data(
                x=torch.from_numpy(spec.features.scaled(graph.x)),
                edge_index=torch.cat([edges, edges.flip(0)], 1),
                edge_attr=torch.from_numpy(spec.edge_features.scaled(graph.edge_x)).repeat(2, 1),
                y=torch.tensor([target]),
            )
        )
    train, *held = ([graphs[row] for row in rows] for rows in vars(problem.split).values())
    validation, test = map(Batch.from_data_list, held)

    def outputs(batch: Batch) -> torch.Tensor:
        return network(batch.x, batch.edge_index, batch.edge_attr, batch.batch)

    @torch.no_grad()
    def score(batch: Batch) -> float:
        answers = finished(problem, outputs(batch).numpy())
        return measure(answers, batch.y.numpy(), numeric=problem.numeric)[metric]

    sign, (mean, scale) = 1 if problem.numeric else -1, problem.moments
    best = float("inf"), float("nan")
    for width, batch_size in SETTINGS:
        torch.manual_seed(seed)
        widths = spec.features.width, width, len(spec.labels) or 1, spec.edge_features.width
        network = nn.AttentiveFP(*widths, num_layers=2, num_timesteps=2, dropout=0.2)
        optimizer = torch.optim.Adam(network.parameters(), 10**-2.5, weight_decay=1e-5, fused=True)
        deadline = time.monotonic() + 60 * minutes
        while time.monotonic() < deadline:
            network.train()
            for batch in DataLoader(train, batch_size, shuffle=True):
                optimizer.zero_grad()
                if problem.numeric:
                    F.mse_loss(outputs(batch)[:, 0], (batch.y - mean) / scale).backward()
                else:
                    F.cross_entropy(outputs(batch), batch.y.long()).backward()
                optimizer.step()
            network.eval()
            if (loss := sign * score(validation)) < best[0]:
                best = loss, score(test)
    return best[1]
