"""The `trine` command. Each subcommand imports what it needs, so that `--help` is quick."""

import logging
import sys
import time
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from trine.choices import DeviceChoice, PrecisionChoice
from trine.errors import InvalidInput, TrineError, explain, validated

if TYPE_CHECKING:
    from trine.runtime.bundle import Bundle
    from trine.runtime.sessions import Runtime
    from trine.settings import Settings

app = typer.Typer(
    help="Train, export and serve neural models for text, graphs and images.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # Rich would double the time of `--help`
)

Models = Annotated[
    Path | None,
    typer.Option(file_okay=False, help="A folder of bundles. Default: your data folder."),
]
Device = Annotated[DeviceChoice | None, typer.Option(help="Default: auto.")]
Offline = Annotated[bool | None, typer.Option("--offline", help="Do not pull T5-small.")]


def settings_with(**options: Any) -> Settings:
    """Options that were given win over `TRINE_*` variables, which win over the defaults."""
    from pydantic import ValidationError

    from trine.settings import Settings

    try:
        return Settings(**{name: value for name, value in options.items() if value is not None})
    except ValidationError as error:
        raise InvalidInput(f"bad option or TRINE_* variable: {explain(error)}") from None
    except ValueError as error:
        raise InvalidInput(f"bad TRINE_* variable: {error}") from None


@app.command()
def serve(
    host: Annotated[str | None, typer.Option(help="Default: 127.0.0.1.")] = None,
    port: Annotated[int | None, typer.Option(help="Default: 8000.")] = None,
    models: Models = None,
    device: Device = None,
    offline: Offline = None,
    threads: Annotated[int | None, typer.Option(help="Default: the usable CPUs.")] = None,
    precision: Annotated[
        PrecisionChoice | None,
        typer.Option(help="Of text models and graph generators. Default: int8, fp16 on CUDA."),
    ] = None,
) -> None:
    """Serve the bundled models and your own. Each option is also a TRINE_* variable."""
    from trine.api.server import serve

    settings = settings_with(
        host=host,
        port=port,
        models=models,
        device=device,
        offline=offline,
        threads=threads,
        precision=precision,
    )
    serve(settings)


@app.command()
def translate(
    file: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="The file to read.")],
    source: Annotated[str, typer.Option(help="Its language code, or `auto`.")],
    target: Annotated[str, typer.Option(help="The language code to translate into.")],
    out: Annotated[
        Path | None, typer.Option(dir_okay=False, help="Default: such as de.json for en.json.")
    ] = None,
    glossary: Annotated[
        Path | None, typer.Option(exists=True, dir_okay=False, help="Terms: CSV, TSV or JSON.")
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Discard what the output file holds.")
    ] = False,
    review_all: Annotated[
        bool, typer.Option("--review-all", help="List every string that deserves review.")
    ] = False,
    model: Annotated[str | None, typer.Option(help="Default: the pair's best.")] = None,
    beams: Annotated[int, typer.Option(help="More is slower, and often better.")] = 1,
    models: Models = None,
    device: Device = None,
    offline: Offline = None,
) -> None:
    """Translate a document, locale file or subtitles. An existing output keeps what it has."""
    from trine.catalog import list_translators
    from trine.runtime.offload import switch_often
    from trine.text.files import command
    from trine.text.files.glossaries import read_glossary
    from trine.text.routes import Router
    from trine.text.schemas import TranslateOptions

    settings = settings_with(models=models, device=device, offline=offline)
    terms = read_glossary(command.read_file(glossary), source, target) if glossary else {}
    given = {"source": source, "target": target, "model": model, "beams": beams}
    options = validated(TranslateOptions, {**given, "glossary": terms})
    out = out or command.default_output(file, source, target)
    runtime = settings.runtime()
    router = Router(list_translators(settings, None if model else target), settings.translators)
    switch_often()
    report = command.translate_file(router, runtime, file, out, options, overwrite=overwrite)
    typer.echo(command.summary(report, out, everything=review_all))


ModelName = Annotated[str, typer.Argument(help="A model's name, or its folder.")]
Data = Annotated[Path, typer.Argument(exists=True, help="A file or folder, as for training.")]
Edges = Annotated[
    Path | None,
    typer.Option(exists=True, dir_okay=False, help="The nodes' edges. Default: the stored ones."),
]


def _opened(model: str, edges: Path | None, settings: Settings) -> tuple[Bundle, Runtime]:
    from trine.catalog import find_bundle

    bundle = find_bundle(model, settings.models)
    if edges and not bundle.manifest.task.startswith("node"):
        raise InvalidInput(f"{bundle.name} does {bundle.manifest.task}; leave out --edges")
    bundle.verify()
    return bundle, settings.runtime()


@app.command()
def predict(
    model: ModelName,
    data: Data,
    out: Annotated[Path, typer.Option(dir_okay=False, help="A .csv, .tsv or .parquet file.")],
    edges: Edges = None,
    models: Models = None,
    device: Device = None,
) -> None:
    """Write a table with a row for each node, pair, graph, molecule, image or line of text."""
    from trine.catalog import load_model
    from trine.graphs.files import command as graphs
    from trine.images import command as images
    from trine.runtime.result_tables import check_destination, write_table
    from trine.text import evaluation as text

    check_destination(out, data, edges)
    bundle, runtime = _opened(model, edges, settings_with(models=models, device=device))
    if bundle.manifest.task.startswith("image"):
        table = images.predict(load_model(bundle.folder, runtime), data)
    elif bundle.manifest.task in ("translation", "text-generation"):
        table = text.predict(bundle, runtime, data)
    elif bundle.manifest.task == "link-prediction":
        table = graphs.predict_links(bundle, runtime, data)
    else:
        table = graphs.predict(bundle, runtime, data, edges).table()
    write_table(table, out)
    typer.echo(f"Wrote {len(table):,} rows to {out}")


@app.command()
def evaluate(
    model: ModelName,
    data: Annotated[
        list[Path], typer.Argument(exists=True, help="As for training: a file or folder, or two.")
    ],
    edges: Edges = None,
    source: Annotated[str | None, typer.Option(help="A translator's source language.")] = None,
    target: Annotated[
        str | None, typer.Option(help="The column or language. Default: the model's own.")
    ] = None,
    beams: Annotated[int, typer.Option(help="Of a translator's search.")] = 4,
    record: Annotated[
        str | None, typer.Option(help="Add the scores to the model's card, under this name.")
    ] = None,
    models: Models = None,
    device: Device = None,
) -> None:
    """Score a text or graph model on a file. Where `split` marks rows `test`, only those count."""
    from trine.graphs.files import command as graphs
    from trine.runtime.offload import switch_often
    from trine.text import evaluation as text

    bundle, runtime = _opened(model, edges, settings_with(models=models, device=device))
    task, lines = bundle.manifest.task, None
    if task == "translation":
        switch_often()
        scores, lines = text.evaluate_translator(bundle, runtime, data, source, target, beams)
    elif data[1:]:
        raise InvalidInput(f"{bundle.name} is scored on one file, and not on {len(data)}")
    elif task == "text-generation":
        scores = text.evaluate_language_model(bundle, runtime, data[0])
    else:
        scores = graphs.predict(bundle, runtime, data[0], edges).scores(target)
    scores = {name: round(value, 4) for name, value in scores.items()}
    typer.echo("\n".join(lines or (f"{name}: {value}" for name, value in scores.items())))
    if record:
        bundle.record({f"{record}_{name}": value for name, value in scores.items()})


@app.command()
def pull(
    checkpoint: Annotated[
        str, typer.Argument(help="A hub id such as google-t5/t5-small, or a folder.")
    ],
    models: Models = None,
    source: Annotated[
        str | None, typer.Option(help="A Marian model's source languages, if it lists none.")
    ] = None,
    target: Annotated[str | None, typer.Option(help="Likewise, its target language.")] = None,
) -> None:
    """Convert a T5 or Marian checkpoint into a bundle."""
    from trine.text.pull import pull

    def from_torch(weights: Path, converted: Path) -> None:
        from trine_training.text.torch_checkpoint import to_safetensors

        to_safetensors(weights, converted)

    bundle = pull(
        checkpoint,
        settings_with(models=models).models,
        source=source,
        target=target,
        from_torch=from_torch if find_spec("torch") else None,
    )
    typer.echo(f"Wrote {bundle.folder}")


@app.command()
def doctor(
    models: Models = None,
    device: Device = None,
) -> None:
    """Report the device and CUDA's libraries, and check each model against the CPU."""
    from trine.doctor.report import examine

    raise typer.Exit(0 if examine(settings_with(models=models, device=device), typer.echo) else 1)


@app.command("list")
def list_models(models: Models = None) -> None:
    """Show the models that `serve` would load."""
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    from trine.catalog import available
    from trine.runtime.bundle import Bundle

    table = Table(Column("name", no_wrap=True), Column("task", no_wrap=True), "scores", box=None)
    for folder in available(settings_with(models=models).models):
        try:
            manifest = Bundle.read(folder).manifest
            scores = "\n".join(f"{name} {value:g}" for name, value in manifest.scores.items())
            cells = folder.name, str(manifest.task), scores
        except TrineError as error:
            cells = folder.name, "unreadable", str(error)
        table.add_row(*map(Text, cells))
    Console().print(table)


@app.command(
    add_help_option=False,
    context_settings={"allow_extra_args": True, "ignore_unknown_options": True},
)
def train(context: typer.Context) -> None:
    """Train a model and export it as a bundle. Needs the `train` extra."""
    started = time.monotonic()  # --minutes covers importing PyTorch too
    try:
        from trine_training.cli import app as training
    except ModuleNotFoundError as error:
        raise TrineError(
            f"training needs {error.name}; in Trine's checkout, run `pip install '.[train]'`"
        ) from None
    training(context.args, prog_name="trine train", obj={"started": started})


class _ToStderr(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(self.format(record), file=sys.stderr)  # looked up each time: progress bars wrap it


def main() -> None:
    for package in ("trine", "trine_training"):
        logging.getLogger(package).setLevel(logging.INFO)
        logging.getLogger(package).handlers = [_ToStderr()]
    try:
        app()
    except (TrineError, OSError) as error:
        sys.exit(f"Error: {error}")
