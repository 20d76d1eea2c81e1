"""Matches SMIRKS, and writes ones that match a ligand and no other molecule.

Such a pattern spells out every heavy atom with its connectivity, hydrogens and charge, so it cannot
match part of a protein, a solvent or a related ligand. Bonds are left open, so it does not depend
on the Kekulé form or on the aromaticity model.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any

from rdkit import Chem

# A pattern that lists hydrogens matches once for each way to swap them, and toolkits try them all.
_MOST_SWAPS = 2000
_SECTIONS = ("vdW", "Bonds", "Angles", "ProperTorsions", "ImproperTorsions", "LibraryCharges")


def as_matched(molecule: Chem.Mol) -> Chem.Mol:
    """Returns a copy with the aromaticity that SMIRNOFF's patterns are written for."""
    molecule = Chem.Mol(molecule)
    Chem.Kekulize(molecule, clearAromaticFlags=True)
    Chem.SetAromaticity(molecule, Chem.AromaticityModel.AROMATICITY_MDL)
    return molecule


def match_parameters(force_field: Any, molecule: Chem.Mol) -> dict[str, dict[tuple[int, ...], Any]]:
    """Returns what the toolkit's ``label_molecules`` does, but compiles each pattern once."""
    molecule = as_matched(molecule)
    labels: dict[str, dict[tuple[int, ...], Any]] = {section: {} for section in _SECTIONS}
    for section in set(_SECTIONS).intersection(force_field.registered_parameter_handlers):
        found = labels[section]
        for parameter in force_field[section].parameters:
            for atoms in tagged_matches(molecule, parameter.smirks):
                if section == "ImproperTorsions":
                    first, *others = sorted((atoms[0], *atoms[2:]))
                    found[(first, atoms[1], *others)] = parameter
                else:
                    found[min(atoms, atoms[::-1])] = parameter
    return labels


def whole_molecule_smirks(molecule: Chem.Mol, tagged: Sequence[int]) -> str:
    """Returns a pattern for a molecule in which the given atoms are tagged 1, 2 and so on."""
    tags = {index: f":{tag}" for tag, index in enumerate(tagged, 1)}
    symbols = [
        f"[#{atom.GetAtomicNum()}X{atom.GetDegree()}H{atom.GetTotalNumHs(includeNeighbors=True)}"
        f"{atom.GetFormalCharge():+d}{tags.get(atom.GetIdx(), '')}]"
        for atom in molecule.GetAtoms()
    ]
    shown = [a.GetIdx() for a in molecule.GetAtoms() if a.GetAtomicNum() > 1 or a.GetIdx() in tags]
    bonds = ["~"] * molecule.GetNumBonds()
    # Stereochemistry would only change the order of writing, and add marks to the bonds.
    molecule = Chem.Mol(molecule)
    Chem.RemoveStereochemistry(molecule)
    return str(
        Chem.MolFragmentToSmiles(
            molecule, shown, atomSymbols=symbols, bondSymbols=bonds, isomericSmiles=False
        )
    )


def tagged_matches(molecule: Chem.Mol, smirks: str) -> set[tuple[int, ...]]:
    """Returns the atoms that a pattern's tags can fall on, in the order of the tags."""
    query, tagged = _compile(smirks)
    matches = molecule.GetSubstructMatches(query, False, useChirality=True, maxMatches=100_000)
    return {tuple(match[index] for index in tagged) for match in matches}


@functools.lru_cache(maxsize=20_000)
def _compile(smirks: str) -> tuple[Chem.Mol, list[int]]:
    query = Chem.MolFromSmarts(smirks)
    tags = sorted((a.GetAtomMapNum(), a.GetIdx()) for a in query.GetAtoms() if a.GetAtomMapNum())
    return query, [index for _, index in tags]


def charge_patterns(molecule: Chem.Mol) -> dict[str, list[int]]:
    """Returns patterns that match quickly and together tag every atom, each with its atoms."""
    heavy = [atom for atom in molecule.GetAtoms() if atom.GetAtomicNum() > 1]
    groups = [[atom.GetIdx() for atom in heavy or molecule.GetAtoms()]]
    swaps = symmetries = len(tagged_matches(molecule, whole_molecule_smirks(molecule, groups[0])))
    for atom in heavy:
        hydrogens = [n.GetIdx() for n in atom.GetNeighbors() if n.GetAtomicNum() == 1]
        if hydrogens and swaps * math.factorial(len(hydrogens)) > _MOST_SWAPS:
            groups.append([])
            swaps = symmetries
        groups[-1] += hydrogens
        swaps *= math.factorial(len(hydrogens))
    return {whole_molecule_smirks(molecule, atoms): atoms for atoms in groups}
