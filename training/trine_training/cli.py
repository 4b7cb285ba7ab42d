"""The `trine train` commands."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from trine.errors import InvalidInput
from trine_training.graphs.command import Choices, train_graphs, train_nodes
from trine_training.graphs.generator import train_generator
from trine_training.graphs.layers import LayerName
from trine_training.graphs.links.command import DecoderChoice, train_links
from trine_training.graphs.passing import Aggregation
from trine_training.graphs.problem import Reading
from trine_training.images.classifier_recipe import ClassifierConfig, train_classifier
from trine_training.images.data import Source
from trine_training.images.gan_recipe import GanConfig, train_gan
from trine_training.images.pixel_recipe import PixelConfig, train_pixels
from trine_training.options import Run
from trine_training.registration import register
from trine_training.text.distillation import distil
from trine_training.text.fine_tuning import fine_tune
from trine_training.text.language_model import NetworkName, train_language_model
from trine_training.text.sizes import Sizes
from trine_training.text.starting_points import translator_named
from trine_training.text.translator import Corpus, train_translator

app = typer.Typer(
    help="Train a model and export it as a bundle.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
command = partial(register, app)


def size(text: str) -> Any:
    return typer.Option(help=text, min=1, rich_help_panel="Network")


def names(listed: str | None) -> list[str] | None:
    return [name.strip() for name in listed.split(",")] if listed else None


def columns(text: str, *flags: str) -> Any:
    return typer.Option(*flags, help=text, rich_help_panel="Columns")


def structure(text: str, *flags: str) -> Any:
    return typer.Option(*flags, help=text, rich_help_panel="Network")


Dropped = Annotated[str | None, columns("Columns not to learn from, separated by commas.")]
Categorical = Annotated[str | None, columns("Columns whose numbers are codes.")]
Directed = Annotated[bool, columns("Edges run from source to target.", "--directed")]


@dataclass(kw_only=True)
class GraphOptions:
    task: Annotated[
        Literal["auto", "classes", "number"],
        columns("What the target is. `auto` reads its values."),
    ] = "auto"
    drop: Dropped = None
    categorical: Categorical = None
    directed: Directed = False
    layer: Annotated[
        Literal["auto", LayerName], structure("`auto` searches, and may join several.")
    ] = "auto"
    width: Annotated[int | None, size("Features of each node.")] = None
    layers: Annotated[int | None, size("How many layers, or recurrent steps.")] = None
    aggregation: Annotated[
        Aggregation | None, structure("Of messages, and of a graph's nodes.")
    ] = None
    recurrent: Annotated[bool, structure("All layers share their weights.", "--recurrent")] = False

    def reading(self, target: str | None) -> Reading:
        return Reading(
            target=target,
            numeric=None if self.task == "auto" else self.task == "number",
            drop=names(self.drop) or (),
            categorical=names(self.categorical) or (),
            directed=self.directed,
        )

    @property
    def choices(self) -> Choices:
        return Choices(
            layer=self.layer,
            width=self.width,
            depth=self.layers,
            aggregation=self.aggregation,
            recurrent=self.recurrent,
        )


ImageFolder = Annotated[
    Path,
    typer.Argument(exists=True, file_okay=False, help="A subfolder for each class, or IDX files."),
]
Labels = Annotated[str | None, typer.Option(help="Class names in order, separated by commas.")]
Side = Annotated[
    int | None, typer.Option("--size", min=4, max=64, help="Default: the images' own, or else 32.")
]
Depth = Annotated[int, size("How many layers.")]
Channels = Annotated[int, size("Features of each pixel.")]


@dataclass(kw_only=True)
class TextOptions:
    vocabulary: Annotated[int | None, size("The most tokens.")] = None
    width: Annotated[int | None, size("Default: 128 or 256, by the data and the budget.")] = None
    dropout: Annotated[
        float | None,
        typer.Option(min=0, max=0.9, rich_help_panel="Network", help="Default: likewise."),
    ] = None
    batch_tokens: Annotated[int | None, size("In each step of each process.")] = None


@command
def translator(
    run: Run,
    options: TextOptions,
    data: Annotated[
        list[Path],
        typer.Argument(exists=True, dir_okay=False, help="TSV, CSV, TMX, PO, or two text files."),
    ],
    source: Annotated[str, typer.Option(help="The first column's language code.")],
    target: Annotated[str, typer.Option(help="The second column's language code.")],
    test: Annotated[
        list[Path] | None,
        typer.Option(exists=True, dir_okay=False, help="Pairs to score on. Twice for two files."),
    ] = None,
    start: Annotated[
        str | None, typer.Option("--from", help="Fine-tune this model, folder or hub id.")
    ] = None,
    teacher: Annotated[
        str | None,
        typer.Option(help="Learn its translations of DATA, even plain text."),
    ] = None,
    both_directions: Annotated[
        bool, typer.Option("--both-directions", help="Learn target to source too.")
    ] = False,
    encoder_layers: Annotated[int | None, size("Default: 4, or 6 with a teacher.")] = None,
    decoder_layers: Annotated[int | None, size("Default: 2, or 1 with a teacher.")] = None,
) -> None:
    """A Transformer, from sentence pairs: from scratch, fine-tuned, or distilled."""
    corpus = Corpus(data=data, source=source, target=target, test=test or ())
    sizes = Sizes(**vars(options), encoder_layers=encoder_layers, decoder_layers=decoder_layers)
    if start and (teacher or both_directions):
        raise InvalidInput("--from goes with neither --teacher nor --both-directions")
    if teacher:
        with translator_named(teacher, corpus.way) as model:
            distil(model, corpus, sizes, run, both=both_directions)
        return
    parts = corpus.parts(run.seed)
    if start:
        with translator_named(start, corpus.way) as model:
            fine_tune(model, parts, corpus.way, sizes, run)
    else:
        train_translator(parts, corpus.way, sizes, run, both=both_directions)


@command
def language_model(
    run: Run,
    options: TextOptions,
    data: Annotated[
        Path, typer.Argument(exists=True, dir_okay=False, help="A sentence or paragraph a line.")
    ],
    test: Annotated[
        Path | None, typer.Option(exists=True, dir_okay=False, help="Lines for the final score.")
    ] = None,
    network: Annotated[NetworkName, structure("The RNN is an LSTM.")] = "transformer",
    layers: Annotated[int | None, size("Default: 3, or 2 for the RNN.")] = None,
) -> None:
    """A model that continues and scores text."""
    train_language_model(data, test, network, Sizes(**vars(options), decoder_layers=layers), run)


@command
def nodes(
    run: Run,
    options: GraphOptions,
    nodes: Annotated[
        Path, typer.Option(exists=True, dir_okay=False, help="A table, GraphML or node-link JSON.")
    ],
    edges: Annotated[
        Path | None, typer.Option(exists=True, dir_okay=False, help="A row for each edge.")
    ] = None,
    *,
    target: Annotated[str, typer.Option(help="The column of the nodes to predict.")],
) -> None:
    """A class or a number for each node of one graph."""
    train_nodes(nodes, edges, options.reading(target), options.choices, run)


@command
def graphs(
    run: Run,
    options: GraphOptions,
    data: Annotated[
        Path, typer.Argument(exists=True, help="A SMILES table, JSON Lines, or a TU folder or zip.")
    ],
    target: Annotated[str | None, typer.Option(help="The column or field to predict.")] = None,
    split: Annotated[
        Literal["random", "scaffold"], typer.Option(help="`scaffold` tests on unseen ring systems.")
    ] = "random",
) -> None:
    """A class or a number for each whole graph or molecule."""
    train_graphs(data, options.reading(target), options.choices, run, scaffolds=split == "scaffold")


@command
def links(
    run: Run,
    edges: Annotated[
        Path, typer.Option(exists=True, dir_okay=False, help="A table, GraphML or node-link JSON.")
    ],
    nodes: Annotated[
        Path | None, typer.Option(exists=True, dir_okay=False, help="A table of their features.")
    ] = None,
    drop: Dropped = None,
    categorical: Categorical = None,
    decoder: Annotated[DecoderChoice, structure("`auto` tries both.")] = "auto",
) -> None:
    """How likely two nodes are to be linked, and a vector for each node."""
    reading = Reading(drop=names(drop) or (), categorical=names(categorical) or ())
    train_links(edges, nodes, reading, decoder, run)


@command
def graph_generator(
    run: Run,
    data: Annotated[Path, typer.Argument(exists=True, help="JSON Lines, or a TU folder or zip.")],
    directed: Directed = False,
    width: Annotated[int, size("Of the LSTM.")] = 128,
    layers: Depth = 2,
) -> None:
    """A model that draws graphs like those of a set."""
    train_generator(data, Sizes(width=width, decoder_layers=layers), run, directed=directed)


@command
def pixelcnn(
    run: Run,
    data: ImageFolder,
    labels: Labels = None,
    size: Side = None,
    channels: Channels = 64,
    layers: Depth = 10,
) -> None:
    """A gated, class-conditional PixelCNN."""
    train_pixels(PixelConfig(Source(data, names(labels), size), "pixelcnn", channels, layers), run)


@command
def pixelrnn(
    run: Run,
    data: ImageFolder,
    labels: Labels = None,
    size: Side = None,
    channels: Channels = 48,
    layers: Depth = 4,
) -> None:
    """A class-conditional PixelRNN of row LSTMs."""
    train_pixels(PixelConfig(Source(data, names(labels), size), "pixelrnn", channels, layers), run)


@command
def gan(
    run: Run,
    data: ImageFolder,
    labels: Labels = None,
    size: Side = None,
    channels: Channels = GanConfig.channels,
) -> None:
    """A class-conditional GAN."""
    train_gan(GanConfig(source=Source(data, names(labels), size), channels=channels), run)


@command
def image_classifier(
    run: Run,
    data: ImageFolder,
    labels: Labels = None,
    size: Side = None,
    channels: Channels = ClassifierConfig.channels,
    rotations: Annotated[
        bool | None,
        structure("Ignore quarter turns, or not. Default: try both.", "--rotations/--no-rotations"),
    ] = None,
) -> None:
    """A CNN, or a p4 network that gives a turned image the same answer."""
    source = Source(data, names(labels), size)
    train_classifier(ClassifierConfig(source=source, rotations=rotations, channels=channels), run)
