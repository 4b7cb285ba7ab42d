"""Reads a table of molecules."""

import logging
import re
from pathlib import Path

import numpy as np

from trine.errors import InvalidInput, listing
from trine.graphs import molecules
from trine.graphs.files.dataset import Dataset
from trine.graphs.files.tables import Table, read_table
from trine.graphs.structure import merged

log = logging.getLogger(__name__)

MOST_LISTED = 50


def read_smiles_table(path: Path, *, scaffolds: bool | None = None) -> Dataset:
    """Rows that do not parse are skipped and listed. Unless None, `scaffolds` chooses families."""
    table = read_table(path)
    column = _smiles_column(table)
    if _parses(column):  # the "header" is a molecule
        table = read_table(path, header=False)
        column = _smiles_column(table)
    graphs, families, skipped = [], [], {}
    for row, smiles in enumerate(table.text(column)):
        try:
            molecule = molecules.read_molecule(smiles or "")
        except ValueError as error:
            skipped[row] = str(error)
            continue
        graphs.append(molecules.molecule_graph(molecule))
        if scaffolds is not None:
            families.append(molecules.family_of(molecule, scaffold=scaffolds))
    if not graphs:
        raise InvalidInput(f"{table.name}: no row of column {column!r} is valid SMILES")
    _report(table, skipped)
    whole = merged(graphs)
    assert whole.edge_x is not None
    naming = [each for each in table.cells.columns if re.search(r"(?i)(\b|_|^c)(id|name)$", each)]
    return Dataset(
        examples=table.without(column).rows(np.delete(np.arange(len(table)), list(skipped))),
        names=table.cells[[*(each for each in naming if each != column), column]],
        nodes=Table.of_numbers("the atoms", whole.x, molecules.ATOM_COLUMNS, "atom"),
        edges=whole.edges,
        edge_values=Table.of_numbers("the bonds", whole.edge_x, molecules.BOND_COLUMNS, "bond"),
        sizes=np.array([len(graph.x) for graph in graphs]),
        families=families or None,
        molecules=True,
        skipped=skipped,
    )


def _parses(smiles: str) -> bool:
    try:
        molecules.read_molecule(smiles)
    except ValueError:
        return False
    return True


def _smiles_column(table: Table) -> str:
    """`smiles`, or else the one column that holds mostly molecules."""
    if named := table.find("smiles", "canonical_smiles"):
        return named
    found = []
    for column in table.cells.columns:
        cells = table.text(column).drop_nulls().head(20)
        if 2 * sum(map(_parses, cells)) > len(cells) or (not len(table) and _parses(column)):
            found.append(column)
    if len(found) > 1:  # flags such as Y and N, or grades such as B and C, parse too
        found = [each for each in found if table.text(each).str.len_chars().gt(2).any()]
    if len(found) != 1:
        raise InvalidInput(
            f"{table.name}: name the column of molecules `smiles`; it has "
            f"{listing(table.cells.columns)}"
        )
    return found[0]


def _report(table: Table, skipped: dict[int, str]) -> None:
    if skipped:
        log.warning("%s: skipped %d of %d rows.", table.name, len(skipped), len(table))
    rows = list(skipped)
    for row in rows[:MOST_LISTED]:
        log.warning("  %s %d: %s", table.unit, table.lines[row], skipped[row])
    if rest := rows[MOST_LISTED:]:
        log.warning("  also %ss %s", table.unit, ", ".join(map(str, table.lines[rest])))
