"""`trine train links`."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from trine.graphs.links.overlap import OVERLAPS, Adjacency
from trine.graphs.links.scoring import LinkScorer
from trine.graphs.spec import PAIRS, STORED_GRAPH
from trine.graphs.stored import save_graph
from trine.runtime.bundle import Bundle
from trine.runtime.sessions import Runtime
from trine_training.calibration import logistic_fit
from trine_training.checkpoint import resumes_older
from trine_training.export import Comparison, export, trace
from trine_training.graphs.links.networks import LinkDesign
from trine_training.graphs.links.problem import LinkProblem, pose_links
from trine_training.graphs.links.recipes import AutoencoderRecipe, PairRecipe, area, balanced_loss
from trine_training.graphs.problem import Reading
from trine_training.graphs.runs import part_of, searching
from trine_training.graphs.sparse import batch_of
from trine_training.graphs.tracing import save_network
from trine_training.loop import fit
from trine_training.options import Run

log = logging.getLogger(__name__)

DecoderChoice = Literal["auto", "inner-product", "pair"]
WITHOUT_FEATURES = LinkDesign(hops=10, dropout=0.1, attributes=0)


class Calibrated(nn.Module):
    def __init__(self, decoder: nn.Module, logits: Tensor, linked: int) -> None:
        """logits: the decoder's on validation pairs, of which the first are `linked`."""
        super().__init__()
        self.decoder = decoder
        self.gain, self.shift = logistic_fit(logits.numpy(), np.arange(len(logits)) < linked)
        self.loss = balanced_loss(*(self.gain * logits + self.shift).tensor_split([linked])).item()

    def forward(self, first: Tensor, second: Tensor, overlaps: Tensor) -> Tensor:
        return torch.as_tensor(self.gain * self.decoder(first, second, overlaps) + self.shift)


def train_links(
    edges: Path, nodes: Path | None, reading: Reading, choice: DecoderChoice, run: Run
) -> Bundle:
    reading = replace(reading, binary_blanks=not resumes_older(run, "autoencoder"))
    return train(pose_links(edges, nodes, reading, run.seed), choice, run)


def train(
    problem: LinkProblem, choice: DecoderChoice, run: Run, design: LinkDesign | None = None
) -> Bundle:
    run = searching(run)
    design = design or (WITHOUT_FEATURES if problem.spec.signature_width else LinkDesign())
    reserve = min(8 + problem.train.size / 1e5, run.seconds / 3)
    share = part_of(run, "autoencoder", 0, 0.6 * (run.seconds_left - reserve))
    trained = fit(AutoencoderRecipe(problem, design, share), share)
    encoder = trained.network.encoder
    decoders: dict[str, nn.Module] = {"inner-product": trained.network.structure}
    if choice != "inner-product":
        share = part_of(run, "pair", 1, run.seconds_left - reserve)
        decoders["pair"] = fit(PairRecipe(problem, encoder, share), share).network

    validation, adjacency = problem.validation, Adjacency(problem.inputs.neighbours)
    with torch.no_grad():
        first, second = encoder(batch_of(problem.inputs, torch.device("cpu")))[validation.both]
        given = first, second, torch.from_numpy(adjacency.overlaps(validation.both))
        options = {
            name: Calibrated(each, each(*given), validation.linked.shape[1])
            for name, each in decoders.items()
        }
        for name, each in options.items():
            both = each.loss, area(each(*given).numpy(), validation)
            log.info("%s decoder: validation loss %.3f, AUC %.3f.", name, *both)
    name = min(options, key=lambda each: options[each].loss) if choice == "auto" else choice
    log.info("Using the %s decoder.", name)
    decoder, spec = options[name], problem.spec.model_copy(update={"layer": name})

    def write(folder: Path) -> None:
        save_network(folder, encoder, spec)
        widths = {"first": design.width, "second": design.width, "overlaps": OVERLAPS}
        example = {key: torch.zeros(3, width) for key, width in widths.items()}
        onnx.save(trace(decoder, example, ["pairs"] * 3, "logits"), folder / PAIRS)
        save_graph(folder / STORED_GRAPH, problem.whole, problem.ids)

    def compare(folder: Path, runtime: Runtime) -> Comparison:
        scorer = LinkScorer(folder, spec, runtime)
        exported = scorer.logits(scorer.encode(problem.known, problem.ids), validation.both)
        return exported, decoder(*given).numpy()

    def score(bundle: Bundle, runtime: Runtime) -> dict[str, float]:
        scorer, test = LinkScorer(bundle.folder, spec, runtime), problem.test
        logits = scorer.logits(scorer.encode(problem.known, problem.ids), test.both)
        return {
            "test_auc": area(logits, test),
            "test_auc_of_adamic_adar": area(adjacency.overlaps(test.both)[:, 1], test),
            "test_edges": test.linked.shape[1],
        }

    return export(
        run,
        task="link-prediction",
        spec=spec,
        steps=trained.steps,
        write=write,
        compare=compare,
        score=score,
    )
