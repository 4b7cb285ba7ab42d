"""python -m benchmarks --data FOLDER [NAME ...]"""

import tempfile
from pathlib import Path
from typing import Annotated

import typer

from benchmarks import documents, memory, served, translation


def main(
    data: Annotated[Path, typer.Option(exists=True, help="Holds newstest2014.en and .de.")],
    names: Annotated[list[str] | None, typer.Argument(help="Default: all of them.")] = None,
    rounds: int = 3,
) -> None:
    """Any of: translation, quality, guarantees, document, graphs, gan, pixelcnn, memory."""
    with tempfile.TemporaryDirectory() as models:  # the first server pulls T5-small into it
        benchmarks = {
            "translation": lambda: translation.speed(data, Path(models), rounds),
            "quality": lambda: translation.quality(data, Path(models)),
            "guarantees": lambda: documents.guarantees(data, Path(models), rounds),
            "document": lambda: documents.long_document(data, Path(models)),
            "graphs": lambda: served.graphs(rounds),
            "gan": lambda: served.gan(rounds),
            "pixelcnn": lambda: [served.pixelcnn(count) for count in (1, 16)],
            "memory": lambda: memory.memory(data),
        }
        if unknown := set(names or []) - set(benchmarks):
            raise typer.BadParameter(f"{', '.join(unknown)}: choose from {', '.join(benchmarks)}")
        for name in names or benchmarks:
            benchmarks[name]()


typer.run(main)
