"""Scores a trained graph model beside its baselines."""

from collections.abc import Sequence

import numpy as np
from rich.console import Console
from rich.table import Column, Table

from trine.runtime.arrays import Array
from trine.runtime.scores import measure
from trine_training.graphs.judging import finished
from trine_training.graphs.problem import Problem
from trine_training.graphs.search import Trial


def _scores(problem: Problem, outputs: Array, rows: Array) -> dict[str, float]:
    return measure(outputs, problem.targets[rows], numeric=problem.numeric)


def _constant(problem: Problem, rows: Array) -> dict[str, float]:
    """Of always answering with the training part's mean, or its shares of the classes."""
    seen = problem.targets[problem.split.train]
    if problem.numeric:
        answer = seen.mean(keepdims=True)
    else:
        answer = np.bincount(seen.astype(np.int64), minlength=len(problem.spec.labels)) / len(seen)
    return _scores(problem, np.tile(answer, (len(rows), 1)), rows)


def final_scores(
    problem: Problem, validation: Array, test: Array, features_only: Trial | None
) -> dict[str, float]:
    """`validation` and `test` are the exported model's outputs."""
    split, metric = problem.split, problem.metric
    scores = {f"test_{name}": value for name, value in _scores(problem, test, split.test).items()}
    plain, constant = ("rmse", "mean") if problem.numeric else ("accuracy", "majority_class")
    scores[f"test_{plain}_of_{constant}"] = _constant(problem, split.test)[plain]
    if features_only and features_only.test is not None:
        outputs = finished(problem, features_only.test)
        scores[f"test_{metric}_of_features_only"] = _scores(problem, outputs, split.test)[metric]
    scores["test_examples"] = len(split.test)
    chosen_on = _scores(problem, validation, split.validation)
    return scores | {f"validation_{name}": chosen_on[name] for name in (plain, metric)}


def print_table(
    problem: Problem, trials: Sequence[Trial], members: Sequence[Trial], scores: dict[str, float]
) -> None:
    """Only the baselines and the result show a test score, so that it tempts no one to choose."""
    split, metric = problem.split, problem.metric
    name = metric if metric == "accuracy" else metric.upper()
    numbers = (Column(f"{part} {name}", justify="right") for part in ("validation", "test"))
    table = Table("model", *numbers, "used", box=None)
    constant = (
        f"{_constant(problem, rows)[metric]:.3f}" for rows in (split.validation, split.test)
    )
    table.add_row("mean of the target" if problem.numeric else "majority class", *constant)
    for trial in trials:
        score = _scores(problem, finished(problem, trial.validation), split.validation)[metric]
        title, test = trial.network.design.name, ""
        if trial is trials[0]:
            title, test = "features only", f"{scores[f'test_{metric}_of_features_only']:.3f}"
        table.add_row(title, f"{score:.3f}", test, "yes" * any(trial is each for each in members))
    own = (f"{scores[f'{part}_{metric}']:.3f}" for part in ("validation", "test"))
    table.add_row("exported model", *own, style="bold")
    Console().print(table)
