"""A molecule's atoms and bonds, laid out for drawing. They are numbered as `explain` has them."""

from importlib import import_module
from typing import ClassVar

from pydantic import BaseModel, ConfigDict

from trine.errors import InvalidInput, TooLarge
from trine.graphs.molecules import read_molecule

MOST_ATOMS = 300


class DepictRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", json_schema_extra={"examples": [{"smiles": "CCO"}]})
    most_bytes: ClassVar = 2**20

    smiles: str


class Atom(BaseModel):
    id: int
    element: str
    x: float
    y: float


class Bond(BaseModel):
    source: int
    target: int
    order: int


class Depiction(BaseModel):
    nodes: list[Atom]
    links: list[Bond]


def depict(smiles: str) -> Depiction:
    try:
        molecule = read_molecule(smiles)
    except ValueError as error:
        raise InvalidInput(f"smiles: {error}") from None
    if molecule.GetNumAtoms() > MOST_ATOMS:
        raise TooLarge(f"smiles: is over the limit of {MOST_ATOMS} atoms to draw")
    import_module("rdkit.Chem").Kekulize(molecule)
    import_module("rdkit.Chem.rdDepictor").Compute2DCoords(molecule)
    places = molecule.GetConformer().GetPositions().round(3).tolist()
    atoms = [
        Atom(id=atom.GetIdx(), element=atom.GetSymbol(), x=x, y=y)
        for atom, (x, y, _) in zip(molecule.GetAtoms(), places, strict=True)
    ]
    bonds = [
        Bond(
            source=bond.GetBeginAtomIdx(),
            target=bond.GetEndAtomIdx(),
            order=max(1, int(bond.GetBondTypeAsDouble())),
        )
        for bond in molecule.GetBonds()
    ]
    return Depiction(nodes=atoms, links=bonds)
