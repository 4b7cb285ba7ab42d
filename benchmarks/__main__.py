"""python -m benchmarks --data FOLDER [NAME ...]"""

import tempfile
from pathlib import Path
from typing import Annotated

import typer

from benchmarks import (
    documents,
    gan_quality,
    generator_quality,
    graph_quality,
    graph_scale,
    image_quality,
    large_graphs,
    link_quality,
    memory,
    pixels,
    results,
    served,
    sizing,
    soak,
    text_quality,
    training,
    translation,
)
from benchmarks.harness import find

SPEED = ["translation", "start", "graphs", "large-graphs", "pixelcnn", "gan", "training"]


def main(
    data: Annotated[Path, typer.Option(exists=True, help="Holds the data files, at any depth.")],
    names: Annotated[list[str] | None, typer.Argument(help="Default: all of them.")] = None,
    rounds: int = 3,
    chart: Annotated[Path, typer.Option(help="What `speed` draws.")] = Path(
        "docs/images/speed.png"
    ),
) -> None:
    """docs/benchmarks.md lists the names."""

    def news() -> Path:
        return find(data, "newstest2014.en").parent

    with tempfile.TemporaryDirectory() as models:  # the first server pulls T5-small into it
        benchmarks = {
            "translation": lambda: translation.speed(news(), Path(models), rounds),
            "quality": lambda: translation.quality(news(), Path(models)),
            "guarantees": lambda: documents.guarantees(news(), Path(models), rounds),
            "document": lambda: documents.long_document(news(), Path(models)),
            "multi30k": lambda: text_quality.multi30k(data),
            "tuning": lambda: text_quality.tuning(data, Path(models), rounds),
            "everyday": lambda: text_quality.everyday(data, Path(models), rounds),
            "language": lambda: text_quality.language_models(data),
            "graphs": lambda: served.graphs(rounds),
            "layers": lambda: graph_quality.layers(data),
            "citations": lambda: graph_quality.citations(data),
            "proteins": lambda: graph_quality.folds(find(data, "PROTEINS.zip"), minutes=0.75),
            "nci1": lambda: graph_quality.folds(find(data, "NCI1.zip"), minutes=1.5),
            "molecules": lambda: graph_quality.molecules(data),
            "scale": graph_scale.scale,
            "links": lambda: link_quality.links(data),
            "autoencoder": lambda: link_quality.autoencoder(data),
            "top-links": link_quality.top_links,
            "generators": lambda: generator_quality.generators(data),
            "gan": lambda: served.gan(rounds),
            "pixelcnn": lambda: pixels.pixelcnn(rounds),
            "start": lambda: translation.start(news(), Path(models), rounds),
            "large-graphs": lambda: large_graphs.large_graphs(rounds),
            "training": lambda: training.training(data, rounds),
            "likelihoods": lambda: image_quality.likelihoods(data),
            "rotations": lambda: image_quality.rotations(data),
            "binarized": lambda: image_quality.binarized(data),
            "fid": lambda: gan_quality.fid(data),
            "soak": lambda: soak.soak(news(), Path(models)),
            "growth": lambda: sizing.growth(news(), Path(models)),
            "refusals": lambda: sizing.refusals(Path(models)),
            "interfaces": lambda: sizing.interfaces(rounds),
            "replica": lambda: sizing.replica(news(), Path(models)),
            "memory": lambda: memory.memory(news()),
        }
        everything = ["speed", *(name for name in benchmarks if name not in SPEED)]
        benchmarks["speed"] = lambda: ([benchmarks[x]() for x in SPEED], results.summarise(chart))
        if unknown := set(names or []) - set(benchmarks):
            raise typer.BadParameter(f"{', '.join(unknown)}: choose from {', '.join(benchmarks)}")
        for name in names or everything:
            benchmarks[name]()


if __name__ == "__main__":
    typer.run(main)
