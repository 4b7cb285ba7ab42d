"""The `trine train` commands."""

import inspect
import shlex
from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from pydantic import JsonValue

from trine.runtime.bundle import Provenance
from trine.settings import DeviceChoice
from trine_training.graphs.command import Choices, train_graphs, train_nodes
from trine_training.graphs.layers import LayerName
from trine_training.graphs.passing import Aggregation
from trine_training.graphs.problem import Reading
from trine_training.images.classifier_recipe import ClassifierConfig, train_classifier
from trine_training.images.data import Source
from trine_training.images.gan_recipe import GanConfig, train_gan
from trine_training.images.pixel_recipe import PixelConfig, train_pixels
from trine_training.options import OptimizerName, Run
from trine_training.text.translator import TranslatorConfig, train_translator

app = typer.Typer(
    help="Train a model and export it as a bundle.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def shared(text: str, *names: str, **limits: Any) -> Any:
    return typer.Option(*names, help=text, rich_help_panel="Every model", **limits)


def size(text: str) -> Any:
    return typer.Option(help=text, min=1, rich_help_panel="Network")


@dataclass(kw_only=True)
class SharedOptions:
    out: Annotated[Path, shared("The bundle's folder. Its name is the model's name.")]
    minutes: Annotated[
        float | None,
        shared("A wall-clock budget for the whole command: 10, or 5 for graphs.", min=0.01),
    ] = None
    steps: Annotated[int | None, shared("An exact, repeatable number of steps.", min=1)] = None
    seed: Annotated[int, shared("Seeds the split, weights and batches.", min=0, max=2**32)] = 0
    device: Annotated[DeviceChoice, shared("`auto` takes CUDA if PyTorch finds it.")] = "auto"
    resume: Annotated[bool, shared("Go on from OUT.checkpoint.", "--resume")] = False
    optimizer: Annotated[OptimizerName, shared("SGD has Nesterov momentum.")] = "adamw"
    learning_rate: Annotated[float | None, shared("The schedule's peak.", min=1e-9)] = None
    credit: Annotated[str | None, shared("The data's source and licence, to record.")] = None


def names(listed: str | None) -> list[str] | None:
    return [name.strip() for name in listed.split(",")] if listed else None


def columns(text: str, *flags: str) -> Any:
    return typer.Option(*flags, help=text, rich_help_panel="Columns")


def network(text: str, *flags: str) -> Any:
    return typer.Option(*flags, help=text, rich_help_panel="Network")


@dataclass(kw_only=True)
class GraphOptions:
    task: Annotated[
        Literal["auto", "classes", "number"],
        columns("What the target is. `auto` reads its values."),
    ] = "auto"
    drop: Annotated[str | None, columns("Columns not to learn from, separated by commas.")] = None
    categorical: Annotated[str | None, columns("Columns whose numbers are codes.")] = None
    directed: Annotated[bool, columns("Edges run from source to target.", "--directed")] = False
    layer: Annotated[
        Literal["auto", LayerName], network("`auto` searches, and may join several.")
    ] = "auto"
    width: Annotated[int | None, size("Features of each node.")] = None
    layers: Annotated[int | None, size("How many layers, or recurrent steps.")] = None
    aggregation: Annotated[Aggregation | None, network("Of messages, and of a graph's nodes.")] = (
        None
    )
    recurrent: Annotated[bool, network("All layers share their weights.", "--recurrent")] = False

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


def command(own: Callable[..., None]) -> Callable[..., None]:
    """Register `own(run, ...)` as a command with its own options and the shared ones.

    A parameter that is a dataclass stands for its fields.
    """
    name = own.__name__.replace("_", "-")
    _, *declared = inspect.signature(own).parameters.values()
    groups: dict[str, Any] = {
        each.name: each.annotation for each in declared if is_dataclass(each.annotation)
    }
    parameters = [each for each in declared if each.name not in groups]
    for group in (*groups.values(), SharedOptions):
        parameters += inspect.signature(group).parameters.values()

    def invoke(context: typer.Context, **values: Any) -> None:
        def taken(group: Any) -> dict[str, Any]:
            return {each.name: values.pop(each.name) for each in fields(group)}

        provenance = recorded(name, parameters, values)
        common = taken(SharedOptions)
        provenance.credit = common.pop("credit")
        grouped = {key: group(**taken(group)) for key, group in groups.items()}
        own(Run(**common, **(context.obj or {}), provenance=provenance), **values, **grouped)

    context = inspect.signature(invoke).parameters["context"]
    parameters = [each.replace(kind=each.KEYWORD_ONLY) for each in parameters]
    invoke.__signature__ = inspect.Signature([context, *parameters])  # type: ignore[attr-defined]
    invoke.__annotations__ = {each.name: each.annotation for each in (context, *parameters)}
    app.command(name, help=own.__doc__)(invoke)
    return own


def recorded(name: str, parameters: list[inspect.Parameter], values: dict[str, Any]) -> Provenance:
    """The command as the manifest keeps it: with files' names, and without their folders."""
    words, options, data = ["trine", "train", name], dict[str, JsonValue](), []
    for parameter in parameters:
        key, value = parameter.name, values[parameter.name]
        if isinstance(value, Path):
            value = value.resolve().name
            data += [] if key == "out" else [value]
        if key != "credit":
            options[key] = value
        flag = f"--{key.replace('_', '-')}"
        if key == "data":
            words.append(value)
        elif value is False and parameter.default is None:
            words.append(f"--no-{flag[2:]}")
        elif value != parameter.default:
            words += [flag] if value is True else [flag, str(value).removesuffix(".0")]
    return Provenance(command=shlex.join(words), data=data, options=options)


ImageFolder = Annotated[
    Path,
    typer.Argument(exists=True, file_okay=False, help="A subfolder for each class, or IDX files."),
]
Labels = Annotated[str | None, typer.Option(help="Class names in order, separated by commas.")]
Side = Annotated[
    int | None, typer.Option("--size", min=4, max=64, help="Default: the images' own, or else 32.")
]
Width = Annotated[int, size("Features of each node or token.")]
Depth = Annotated[int, size("How many layers.")]
Channels = Annotated[int, size("Features of each pixel.")]


@command
def translator(
    run: Run,
    data: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="source<TAB>target")],
    source: Annotated[str, typer.Option(help="The first column's language code.")],
    target: Annotated[str, typer.Option(help="The second column's language code.")],
    test: Annotated[
        Path | None, typer.Option(exists=True, dir_okay=False, help="Pairs for the final score.")
    ] = None,
    both_directions: Annotated[
        bool, typer.Option("--both-directions", help="Learn target to source too.")
    ] = False,
    vocabulary: Annotated[int, size("The most tokens.")] = TranslatorConfig.vocabulary,
    width: Width = TranslatorConfig.width,
    encoder_layers: Depth = TranslatorConfig.encoder_layers,
    decoder_layers: Depth = TranslatorConfig.decoder_layers,
    dropout: Annotated[
        float,
        typer.Option(min=0, max=0.9, rich_help_panel="Network", help="Raise for little data."),
    ] = TranslatorConfig.dropout,
) -> None:
    """A Transformer, from sentence pairs."""
    config = TranslatorConfig(
        data=data,
        source=source,
        target=target,
        test=test,
        both_directions=both_directions,
        vocabulary=vocabulary,
        width=width,
        encoder_layers=encoder_layers,
        decoder_layers=decoder_layers,
        dropout=dropout,
    )
    train_translator(config, run)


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
        network("Ignore quarter turns, or not. Default: try both.", "--rotations/--no-rotations"),
    ] = None,
) -> None:
    """A CNN, or a p4 network that gives a turned image the same answer."""
    source = Source(data, names(labels), size)
    train_classifier(ClassifierConfig(source=source, rotations=rotations, channels=channels), run)
