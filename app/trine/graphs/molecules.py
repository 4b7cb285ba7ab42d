"""SMILES to graphs, by RDKit. Bundles depend on these columns and their order."""

from functools import cache
from importlib.util import find_spec
from typing import Any

import numpy as np

from trine.errors import InvalidInput
from trine.graphs.structure import Graph

MOST_CHARACTERS = 5000  # RDKit's time grows faster than a molecule's size

ELEMENTS = "C N O S F Cl Br I P B Si Se As Na K Ca H".split()
ATOM_CHOICES: dict[str, list[Any]] = {  # a value that is not listed sets no flag
    "element": ELEMENTS,
    "neighbours": [0, 1, 2, 3, 4],
    "hydrogens": [0, 1, 2, 3],
    "charge": [-1, 1],
    "hybridisation": ["SP", "SP2", "SP3"],
    "aromatic": [True],
    "smallest ring": [0, 3, 4, 5, 6, 7],
    "stereocentre": [True],
}
# Each atom's share of four additive descriptors, so that a sum over atoms gives the molecule's.
ATOM_SHARES = ["logP", "refractivity", "polar surface", "mass"]
BOND_CHOICES: dict[str, list[Any]] = {
    "bond": ["SINGLE", "DOUBLE", "TRIPLE", "AROMATIC"],
    "conjugated": [True],
    "ring": [True],
}


def _columns(choices: dict[str, list[Any]]) -> list[str]:
    return [f"{name}={value}" for name, values in choices.items() for value in values]


ATOM_COLUMNS = _columns(ATOM_CHOICES) + ATOM_SHARES
BOND_COLUMNS = _columns(BOND_CHOICES)


def can_read_smiles() -> bool:
    return find_spec("rdkit") is not None


@cache
def _rdkit() -> Any:
    if not can_read_smiles():
        raise InvalidInput("smiles: needs RDKit; in Trine's checkout, run `pip install '.[chem]'`")
    import rdkit.Chem.rdMolDescriptors

    rdkit.rdBase.DisableLog("rdApp.*")  # it would write users' molecules to the server's log
    return rdkit.Chem


def read_molecule(smiles: str) -> Any:
    """Raises ValueError with the cause."""
    chem, smiles = _rdkit(), smiles.strip()
    if len(smiles) > MOST_CHARACTERS:
        raise ValueError(f"has {len(smiles):,} characters, over the limit of {MOST_CHARACTERS:,}")
    # RDKit takes what follows a space for a name, so "C CO" would be methane.
    plain = smiles.isascii() and smiles.isprintable() and " " not in smiles.partition(" |")[0]
    if plain and smiles and (molecule := chem.MolFromSmiles(smiles)) and molecule.GetNumAtoms():
        return molecule
    unchecked = chem.MolFromSmiles(smiles, sanitize=False) if plain else None
    problems = chem.DetectChemistryProblems(unchecked) if unchecked else []
    cause = f": {problems[0].Message().strip():.120}" if problems else ""
    raise ValueError(f"{smiles!r:.80} is not valid SMILES{cause}")


@cache
def _flags(values: tuple[Any, ...], *, of_atom: bool) -> list[float]:
    choices = (ATOM_CHOICES if of_atom else BOND_CHOICES).values()
    spelt = (getattr(value, "name", value) for value in values)  # RDKit's enums have names
    return [float(value == each) for value, own in zip(spelt, choices, strict=True) for each in own]


def molecule_graph(molecule: Any) -> Graph:
    """Atoms are in the order in which the SMILES names them."""
    descriptors, rings = _rdkit().rdMolDescriptors, molecule.GetRingInfo()
    shares = zip(
        descriptors._CalcCrippenContribs(molecule),
        descriptors._CalcTPSAContribs(molecule),
        strict=True,
    )
    x, edges, edge_x = [], [], []
    for index, (crippen, surface) in enumerate(shares):
        atom = molecule.GetAtomWithIdx(index)
        values = (
            atom.GetSymbol(),
            min(atom.GetDegree(), 5),
            min(atom.GetTotalNumHs(), 4),
            max(-1, min(atom.GetFormalCharge(), 1)),
            atom.GetHybridization(),
            atom.GetIsAromatic(),
            min(rings.MinAtomRingSize(index), 8),
            bool(atom.GetChiralTag()),
        )
        x.append([*_flags(values, of_atom=True), *crippen, surface, atom.GetMass()])
    for bond in map(molecule.GetBondWithIdx, range(molecule.GetNumBonds())):
        edges.append((bond.GetBeginAtomIdx(), bond.GetEndAtomIdx()))
        kind = bond.GetBondType(), bond.GetIsConjugated(), bond.IsInRing()
        edge_x.append(_flags(kind, of_atom=False))
    return Graph(
        np.array(x, np.float32),
        np.array(edges, np.int64).reshape(-1, 2).T,
        np.array(edge_x, np.float32).reshape(-1, len(BOND_COLUMNS)),
    )


def elements_of(smiles: str) -> list[str]:
    return [atom.GetSymbol() for atom in read_molecule(smiles).GetAtoms()]


def family_of(molecule: Any, *, scaffold: bool) -> str:
    """Its canonical SMILES, or that of its rings and what links them (Bemis and Murcko 1996)."""
    chem = _rdkit()
    core = chem.MurckoDecompose(molecule) if scaffold else molecule
    return str(chem.MolToSmiles(core, isomericSmiles=False))
