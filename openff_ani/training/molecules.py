"""Chooses the molecules that the potential learns from."""

import math
from collections.abc import Sequence

import numpy as np
from rdkit import Chem
from rdkit.Chem.MolStandardize import rdMolStandardize

from openff_ani.fragments import cut_fragment, piece_with

ELEMENTS = (1, 6, 7, 8, 16, 9, 17, 15)

_SIZE_SCALE = 20.0  # atoms; eq. 3 of the Schrödinger-ANI paper
_FRAGMENT_ABOVE = 30
LARGEST = 42
_PHOSPHORUS_WEIGHT = 4.0
_RIGID_WEIGHT = 0.25
_ROTOR = Chem.MolFromSmarts("[!#1&!D1]-&!@[!#1&!D1]")
_LONE_CHARGE = Chem.MolFromSmarts("[$([+,+2;!$(*~[-])]),$([-;!$(*~[+,+2])])]")


def neutralise(smiles: str) -> str | None:
    """Returns the neutral form of a molecule with Cl for Br and I, or None if it has none."""
    molecule = Chem.MolFromSmiles(smiles)
    if molecule is None or len(Chem.GetMolFrags(molecule)) != 1:
        return None
    for atom in molecule.GetAtoms():
        if atom.GetAtomicNum() in (35, 53) and atom.GetDegree() == 1:
            atom.SetAtomicNum(17)
        if atom.GetAtomicNum() not in ELEMENTS or atom.GetNumRadicalElectrons():
            return None
    if molecule.HasSubstructMatch(_LONE_CHARGE):
        molecule = rdMolStandardize.Uncharger().uncharge(molecule)
    neutral = Chem.MolToSmiles(molecule)
    # Uncharging an aromatic ion can leave a ring that has no Kekulé form.
    return neutral if _is_neutral(molecule) and Chem.MolFromSmiles(neutral) else None


def sampling_weight(smiles: str) -> float:
    """Returns how often to draw a molecule: more if small, flexible or with phosphorus."""
    molecule = Chem.MolFromSmiles(smiles)
    # A large molecule costs no more than the fragment that is cut from it.
    n_atoms = min(molecule.GetNumAtoms(onlyExplicit=False), _FRAGMENT_ABOVE)
    weight = math.exp(-n_atoms / _SIZE_SCALE)
    if any(atom.GetAtomicNum() == 15 for atom in molecule.GetAtoms()):
        weight *= _PHOSPHORUS_WEIGHT
    return weight if molecule.HasSubstructMatch(_ROTOR) else weight * _RIGID_WEIGHT


def draw_molecule(
    smiles: str, partners: Sequence[str], rng: np.random.Generator
) -> Chem.Mol | None:
    """Makes a training molecule, with explicit hydrogens, or None if this draw gives none.

    Args:
        smiles: The molecule to start from. If large, it is cut down around a random bond.
        partners: Molecules of which one may replace one side of that bond. Such grafts supply
            the unusual torsions that force fields lack and catalogues rarely list.
        rng: The source of randomness.
    """
    molecule = Chem.AddHs(Chem.MolFromSmiles(smiles))
    rotors = _rotors(molecule)
    if rotors:
        with_p = [r for r in rotors if _is_near_phosphorus(molecule, r)]
        choices = with_p or rotors
        bond = choices[rng.integers(len(choices))]
        for partner in partners:
            if graft := _graft(molecule, bond, Chem.AddHs(Chem.MolFromSmiles(partner)), rng):
                molecule, bond = graft
                break
        if molecule.GetNumAtoms() > _FRAGMENT_ABOVE:
            molecule = cut_fragment(molecule, bond)
    return molecule if molecule.GetNumAtoms() <= LARGEST and _is_neutral(molecule) else None


def _is_neutral(molecule: Chem.Mol) -> bool:
    return Chem.GetFormalCharge(molecule) == 0 and not molecule.HasSubstructMatch(_LONE_CHARGE)


def _rotors(molecule: Chem.Mol) -> list[tuple[int, int]]:
    """Acyclic single bonds between heavy atoms, both ways round, but for those to a methyl."""
    methyls = {match[0] for match in molecule.GetSubstructMatches(Chem.MolFromSmarts("[CH3]"))}
    matches = molecule.GetSubstructMatches(_ROTOR, uniquify=False)
    return [(i, j) for i, j in matches if methyls.isdisjoint((i, j))]


def _is_near_phosphorus(molecule: Chem.Mol, bond: tuple[int, int]) -> bool:
    neighbours = (n for i in bond for n in molecule.GetAtomWithIdx(i).GetNeighbors())
    return any(atom.GetAtomicNum() == 15 for atom in neighbours)


def _graft(
    molecule: Chem.Mol, bond: tuple[int, int], partner: Chem.Mol, rng: np.random.Generator
) -> tuple[Chem.Mol, tuple[int, int]] | None:
    """Replaces the side of ``bond[1]`` by a piece of the partner that starts with its element."""
    element = molecule.GetAtomWithIdx(bond[1]).GetAtomicNum()
    sites = [
        (i, j)
        for i, j in partner.GetSubstructMatches(Chem.MolFromSmarts(f"[#1,#6]-&!@[#{element}]"))
        # Most C-H bonds are aliphatic, and would drown out the rest.
        if partner.GetAtomWithIdx(i).GetAtomicNum() == 6
        or partner.GetAtomWithIdx(j).GetDegree() < 4
    ]
    if not sites:
        return None
    leaving, joining = (i + molecule.GetNumAtoms() for i in sites[rng.integers(len(sites))])
    joined = Chem.RWMol(Chem.CombineMols(molecule, partner))
    joined.RemoveBond(*bond)
    joined.RemoveBond(leaving, joining)
    joined.AddBond(bond[0], joining, Chem.BondType.SINGLE)
    Chem.RemoveStereochemistry(joined)
    piece, atoms = piece_with(joined, joining)
    Chem.SanitizeMol(piece)
    return piece, (atoms.index(bond[0]), atoms.index(joining))
