"""Decides what each column of a table is, and how to scale it."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
import polars as pl

from trine.errors import InvalidInput
from trine.graphs.features import Features, loosely
from trine.graphs.files.columns import label_cells
from trine.graphs.files.tables import BLANKS, Table
from trine.runtime.arrays import Array
from trine_training.graphs.sparse import is_sparse

MOST_LEVELS = 200  # of one column; rarer ones count as "other"
MOST_CLASSES = 1000
FEW_VALUES = 20  # a target of whole numbers with no more values than this is a set of classes
FITTED_ROWS = 200_000  # a sample of this many rows fixes the scaling well enough
ID_NAME = re.compile(r"(?i:(^|[_ .-])(ids?|uuid|key|index|idx|zip|zipcode|postcode)$)|[a-z]I[dD]$")
KIND_NAME = re.compile(r"(?i)(^|[_ .-])(type|kind|category|relation|code|element|group)$")


def fit_features(
    table: Table,
    *,
    drop: Sequence[str] = (),
    categorical: Sequence[str] = (),
    one_hot: Sequence[str] = (),
    named_rows: bool = True,
    binary_blanks: bool = True,
) -> Features:
    """`drop` and `categorical` are the user's choices. `one_hot` names spread attributes.

    With `named_rows`, each row is a thing of its own, which a column may identify. Without
    `binary_blanks`, a blank among zeros and ones is 0.
    """
    columns = table.cells.columns
    dropped = {column: "by request" for name in drop if (column := table.find(name))}
    forced = {column for name in categorical if (column := table.find(name))}
    rest = [name for name in columns if name not in dropped]
    values, others = table.numbers(rest)
    lowest, highest = (
        extreme.reduce(values, axis=0, initial=np.nan) for extreme in (np.fmin, np.fmax)
    )
    levels, numeric = {}, []
    for at, name in enumerate(rest):
        flag = name not in others and lowest[at] >= 0 and highest[at] <= 1
        if flag and name not in forced:
            numeric.append(at)
        elif name not in forced and (
            reason := _useless(table, name, values[:, at], others, named_rows)
        ):
            dropped[name] = reason
        elif name in forced or name in others or _codes_kinds(name, values[:, at]):
            if found := _levels(table.text(name)):
                levels[name] = found
            else:
                dropped[name] = "no value recurs"
        else:
            numeric.append(at)
    blanks = np.isnan(values).max(axis=0, initial=False)
    sample = values[:: max(1, len(values) // FITTED_ROWS)]
    counts = _are_counts(sample.take(numeric, axis=1))
    if not counts:  # an absent word costs nothing, and leaving it out would cost a copy
        constant = {at for at in numeric if lowest[at] == highest[at] and not blanks[at]}
        dropped |= {rest[at]: "constant" for at in sorted(constant)}
        numeric = [at for at in numeric if at not in constant]
    names = [rest[at] for at in numeric]
    features = Features(
        columns=columns,
        dropped=dropped,
        levels=levels,
        categories=[each for each in one_hot if any(n.startswith(f"{each}=") for n in names)],
        required=[name for name in levels if not table.cells[name].has_nulls()],
        fill=[0.0] * len(names),
        unit_rows=counts,
    )
    features.required += features.categories
    if not counts:
        sample = sample.take(numeric, axis=1)
        binary = ((sample == 0) | (sample == 1) | np.isnan(sample)).all(axis=0)
        _fit_scaling(features, names, sample, blanks[numeric], binary)
        # Where no 0 is written, as in ticked boxes or sparse one-hot values, a blank is the 0.
        unknown = binary & blanks[numeric] & (sample == 0).any(axis=0)
        for at in np.flatnonzero(unknown & binary_blanks).tolist():
            features.fill[at] = float(np.nanmedian(sample[:, at]).round())
            features.flagged.append(names[at])
    return features


def _fit_scaling(
    features: Features, names: list[str], values: Array, blanks: Array, binary: Array
) -> None:
    mean, scale = [0.0] * len(names), [1.0] * len(names)
    for at in np.flatnonzero(~binary).tolist():
        column = values[:, at][~np.isnan(values[:, at])].astype(np.float64)
        features.fill[at] = float(np.median(column))
        typical, far = np.quantile(np.abs(column[column != 0]), [0.5, 0.99])
        if far > 10 * typical:
            features.logged[names[at]] = float(typical)
            column = np.arcsinh(column / typical)
        mean[at], scale[at] = float(column.mean()), float(column.std()) or 1.0
        (features.flagged if blanks[at] else features.required).append(names[at])
    if not binary.all():
        features.mean, features.scale = mean, scale


def _are_counts(values: Array) -> bool:
    """A bag of words: sparse, never negative, and with no column that outweighs the rest."""
    values = np.nan_to_num(values)
    if not is_sparse(values) or values.min() < 0:
        return False
    totals = values.sum(axis=0, dtype=np.float64)
    return bool(totals.max() < totals.sum() / 10 and totals.sum() > 0)


def _useless(
    table: Table, name: str, values: Array, others: dict[str, Array], named_rows: bool
) -> str | None:
    cells = table.cells[name].drop_nulls()
    if name not in others:
        if np.isnan(values).all():
            return "empty"
        return "an id" if named_rows and _is_serial(name, cells, values) else None
    numbers = np.isfinite(values).sum()
    if numbers > 4 * len(others[name]) and not (ID_NAME.search(name) or KIND_NAME.search(name)):
        remedy = "correct it, or name the column in --drop or --categorical"
        raise table.not_a_number(name, others[name][0], remedy)
    if (count := cells.n_unique()) == 1 and len(cells) == len(table):
        return "constant"
    return "an id or free text" if count > max(2, len(cells) / 2) else None


def _is_serial(name: str, cells: pl.Series, values: Array) -> bool:
    """Whole numbers that name the rows: all differ, and they are in order, dense or so called."""
    values = values[~np.isnan(values)]
    if len(values) < 10 or (values != values.round()).any():
        return False
    if ID_NAME.search(name):
        return cells.n_unique() > len(values) / 2
    steps = np.diff(values)
    ordered = (steps >= 0).all() or (steps <= 0).all()
    dense = np.ptp(values) < 1.2 * len(values)
    return bool(ordered or dense) and cells.n_unique() == len(cells)


def _codes_kinds(name: str, values: Array) -> bool:
    named = ID_NAME.search(name) or KIND_NAME.search(name)
    return bool(named) and not (values % 1 > 0).any()


def _counted(cells: pl.Series) -> dict[str, int]:
    """The values, commonest first, each in its commonest spelling."""
    counts = cells.alias("level").value_counts().sort("count", "level", descending=[True, False])
    symbols = cells.str.len_chars().le(2).all() and len(counts) > 4  # Co is not CO, but y is Y
    spellings, merged = dict[str, str](), Counter[str]()
    for level, count in counts.rows():
        merged[spellings.setdefault(level if symbols else loosely(level), level)] += count
    return dict(merged.most_common())


def _levels(cells: pl.Series) -> list[str]:
    counts = _counted(cells.filter(~cells.str.to_lowercase().is_in(BLANKS)))
    return [level for level, count in counts.items() if count > 1][:MOST_LEVELS]


def labels_of(table: Table, column: str, *, numeric: bool | None) -> list[str]:
    """The classes as the file spells them, or none if the target is a number."""
    cells = label_cells(table, column).drop_nulls()
    labels = sorted(_counted(cells))
    values, others = table.numbers([column])
    if numeric is None and len(others.get(column, ())) == 1 < len(cells) / 5:
        raise table.not_a_number(column, others[column][0], "correct it, or use --task classes")
    if numeric is None and len(labels) > 2 and 4 * len(others.get(column, ())) < len(cells):
        present = np.unique(values[np.isfinite(values)])
        indices = present[0] in (0, 1) and bool((np.diff(present) == 1).all())
        indices = indices and len(labels) <= min(MOST_CLASSES, len(cells) / 10)
        whole = (present == present.round()).all()
        numeric = not (whole and (len(present) <= FEW_VALUES or indices))
    if len(labels) > 1 and numeric:
        return []
    if not 2 <= len(labels) <= min(MOST_CLASSES, len(cells) / 2):
        raise InvalidInput(
            f"{table.name}: column {column!r} has {len(labels)} different values in {len(cells)} "
            "labelled rows; a target needs numbers, or two classes or more with several examples "
            "of each"
        )
    return labels
