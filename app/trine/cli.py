"""The `trine` command. Each subcommand imports what it needs, so that `--help` is quick."""

import logging
import sys
import time
from pathlib import Path
from typing import Annotated, Any

import typer
from pydantic import ValidationError

from trine.errors import InvalidInput, TrineError, explain
from trine.settings import DeviceChoice, PrecisionChoice, Settings

app = typer.Typer(
    help="Train, export and serve neural models for text, graphs and images.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

Models = Annotated[
    Path | None,
    typer.Option(file_okay=False, help="A folder of bundles. Default: your data folder."),
]


def settings_with(**options: Any) -> Settings:
    """Options that were given win over `TRINE_*` variables, which win over the defaults."""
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
    device: Annotated[DeviceChoice | None, typer.Option(help="Default: auto.")] = None,
    offline: Annotated[bool | None, typer.Option("--offline", help="Do not pull T5-small.")] = None,
    threads: Annotated[int | None, typer.Option(help="Default: the usable CPUs.")] = None,
    precision: Annotated[
        PrecisionChoice | None, typer.Option(help="Of translators. Default: int8, fp16 on CUDA.")
    ] = None,
) -> None:
    """Serve the bundled models and your own. Each option is also a TRINE_* variable."""
    import uvicorn

    from trine.api.app import create_app

    settings = settings_with(
        host=host,
        port=port,
        models=models,
        device=device,
        offline=offline,
        threads=threads,
        precision=precision,
    )
    # Workers need the interpreter briefly between runs; by default each turn could wait 5 ms.
    sys.setswitchinterval(0.0005)
    uvicorn.run(create_app(settings), host=settings.host, port=settings.port, access_log=False)


@app.command()
def pull(
    source: Annotated[
        str, typer.Argument(help="A hub id such as google-t5/t5-small, or a folder.")
    ],
    models: Models = None,
) -> None:
    """Convert a T5 checkpoint into a bundle."""
    from trine.text.pull import pull

    typer.echo(f"Wrote {pull(source, settings_with(models=models).models).folder}")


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
