"""Makes a function a `trine train` command, with the shared options and a record of its call."""

import inspect
import logging
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, is_dataclass, replace
from pathlib import Path
from typing import Annotated, Any

import typer
from pydantic import JsonValue

from trine.choices import DeviceChoice
from trine.graphs.features import level_of
from trine.runtime.bundle import Provenance
from trine_training.options import Run
from trine_training.recipe import OptimizerName
from trine_training.team import Team


def shared(text: str, *names: str, **limits: Any) -> Any:
    return typer.Option(*names, help=text, rich_help_panel="Every model", **limits)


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
    optimizer: Annotated[OptimizerName | None, shared("Default: Muon or AdamW, by the model.")] = (
        None
    )
    learning_rate: Annotated[float | None, shared("The schedule's peak.", min=1e-9)] = None
    credit: Annotated[str | None, shared("The data's source and licence, to record.")] = None


def register(app: typer.Typer, own: Callable[..., None]) -> Callable[..., None]:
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
        run = Run(**common, **(context.obj or {}), provenance=provenance)
        team = Team.assemble(cuda=run.torch_device.type == "cuda")
        logging.disable(logging.NOTSET if team.leads else logging.INFO)
        own(replace(run, team=team), **values, **grouped)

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
        if key in ("start", "teacher") and value and Path(value).exists():
            value = Path(value).resolve().name
        paths = [x.resolve().name for x in _listed(value) if isinstance(x, Path)]
        if paths:
            value = paths if paths[1:] else paths[0]
            data += [] if key == "out" else paths
        if key != "credit":
            options[key] = value
        flag = "--from" if key == "start" else f"--{key.replace('_', '-')}"
        if key == "data":
            words += paths
        elif value is False and parameter.default is None:
            words.append(f"--no-{flag[2:]}")
        elif value is True:
            words.append(flag)
        elif value != parameter.default:
            words += [x for each in _listed(value) for x in (flag, level_of(each))]
    return Provenance(command=shlex.join(words), data=data, options=options)


def _listed(value: object) -> Sequence[object]:
    return value if isinstance(value, list) else [value]
