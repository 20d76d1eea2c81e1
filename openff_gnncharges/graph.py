"""The plain molecular graph that all else works on, and its making from toolkit molecules."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache, cached_property
from typing import TYPE_CHECKING

from rdkit import Chem

from openff_gnncharges.errors import UnsupportedMoleculeError

if TYPE_CHECKING:
    from openff.toolkit import Molecule

_KEKULISED_WHOLE = 1000  # atoms; RDKit takes quadratic time, so larger molecules are cut up first
_BOND_TYPES = Chem.BondType.values


@dataclass(frozen=True)
class Graph:
    """A Lewis structure with explicit hydrogens.

    Attributes:
        numbers: Each atom's atomic number.
        formal_charges: Each atom's formal charge, in e.
        bonds: The two atoms and the integer order of each bond.
    """

    numbers: list[int]
    formal_charges: list[int]
    bonds: list[tuple[int, int, int]]

    @cached_property
    def neighbours(self) -> list[list[int]]:
        """The atoms bonded to each atom."""
        neighbours: list[list[int]] = [[] for _ in self.numbers]
        for i, j, _ in self.bonds:
            neighbours[i].append(j)
            neighbours[j].append(i)
        return neighbours

    @cached_property
    def valences(self) -> list[int]:
        """The sum of each atom's bond orders."""
        valences = [0] * len(self.numbers)
        for i, j, order in self.bonds:
            valences[i] += order
            valences[j] += order
        return valences

    def components(self, atoms: set[int]) -> list[list[int]]:
        """Splits some atoms into connected pieces, each in breadth-first order."""
        unseen, pieces = set(atoms), []
        for start in sorted(atoms):
            if start in unseen:
                unseen.remove(start)
                piece = [start]
                for atom in piece:
                    for neighbour in self.neighbours[atom]:
                        if neighbour in unseen:
                            unseen.remove(neighbour)
                            piece.append(neighbour)
                pieces.append(piece)
        return pieces

    def describe(self, atom: int) -> str:
        """Names an atom for a message, counting from 1 as structure files do."""
        return f"atom {atom + 1} ({Chem.GetPeriodicTable().GetElementSymbol(self.numbers[atom])})"

    def to_rdkit(self) -> Chem.Mol:
        """Returns the same atoms and bonds, with no rings or aromaticity perceived."""
        molecule = Chem.RWMol()
        for number, charge in zip(self.numbers, self.formal_charges, strict=True):
            molecule.AddAtom(_rdkit_atom(number, charge))
        for i, j, order in self.bonds:
            molecule.AddBond(i, j, _BOND_TYPES[order])
        molecule.UpdatePropertyCache(strict=False)
        return molecule


@cache
def _rdkit_atom(number: int, charge: int) -> Chem.Atom:
    atom = Chem.Atom(number)
    atom.SetFormalCharge(charge)
    atom.SetNoImplicit(True)
    return atom


def to_graph(molecule: Molecule | Chem.Mol | None) -> Graph:
    """Reads an OpenFF molecule, or an RDKit molecule with explicit hydrogens."""
    if molecule is None:
        raise UnsupportedMoleculeError("it is None, which RDKit returns for input it cannot read.")
    if isinstance(molecule, Chem.Mol):
        return _from_rdkit(molecule)
    # Molecule.to_rdkit and Bond.atom1_index both take far more than linear time on proteins.
    atoms = molecule.atoms
    index = {id(atom): i for i, atom in enumerate(atoms)}
    return Graph(
        [atom.atomic_number for atom in atoms],
        [int(atom.formal_charge.m) for atom in atoms],
        [(index[id(b.atom1)], index[id(b.atom2)], b.bond_order) for b in molecule.bonds],
    )


def _from_rdkit(molecule: Chem.Mol) -> Graph:
    molecule = Chem.Mol(molecule, True)
    molecule.UpdatePropertyCache(strict=False)
    if molecule.GetNumAtoms() <= _KEKULISED_WHOLE:
        _kekulise(molecule)
    numbers, charges = [], []
    bonds: list[tuple[int, int, int]] = []
    aromatic: list[tuple[int, int, int]] = []
    for i in range(molecule.GetNumAtoms()):
        atom = molecule.GetAtomWithIdx(i)
        if atom.GetTotalNumHs():
            raise UnsupportedMoleculeError(
                f"atom {i + 1} ({atom.GetSymbol()}) has implicit hydrogens, which need charges "
                "too. Add them with Chem.AddHs."
            )
        numbers.append(atom.GetAtomicNum())
        charges.append(atom.GetFormalCharge())
        # Mol.GetBonds takes quadratic time on large molecules.
        for bond in atom.GetBonds():
            if bond.GetBeginAtomIdx() == i:
                order = bond.GetBondTypeAsDouble()
                (aromatic if order == 1.5 else bonds).append((i, bond.GetEndAtomIdx(), int(order)))
    if aromatic:
        systems = Graph(numbers, charges, aromatic).components({i for b in aromatic for i in b[:2]})
        bonds += [bond for atoms in systems for bond in _kekulise_system(molecule, atoms)]
    return Graph(numbers, charges, bonds)


def _kekulise(molecule: Chem.Mol) -> None:
    try:
        Chem.Kekulize(molecule, clearAromaticFlags=True)
    except Chem.MolSanitizeException as error:
        raise UnsupportedMoleculeError(f"its aromatic rings are not valid. {error}") from error


def _kekulise_system(molecule: Chem.Mol, atoms: list[int]) -> list[tuple[int, int, int]]:
    """Gives orders to the aromatic bonds among some atoms, in a copy of them alone."""
    piece, found = Chem.RWMol(), []
    place = {i: piece.AddAtom(molecule.GetAtomWithIdx(i)) for i in atoms}
    for i in atoms:
        for bond in molecule.GetAtomWithIdx(i).GetBonds():
            j, kind = bond.GetOtherAtomIdx(i), bond.GetBondType()
            if kind != Chem.BondType.AROMATIC:
                piece.AddBond(place[i], piece.AddAtom(_rdkit_atom(6, 0)), kind)
            elif i < j:
                found.append((i, j, piece.AddBond(place[i], place[j], kind) - 1))
    piece.UpdatePropertyCache(strict=False)
    _kekulise(piece)
    return [(i, j, int(piece.GetBondWithIdx(k).GetBondTypeAsDouble())) for i, j, k in found]
