"""Writes a ligand's own parameters as SMIRKS that match that ligand and no other molecule.

Each pattern spells out every heavy atom with its connectivity, hydrogens and charge, so it cannot
match part of a protein, a solvent or a related ligand. Bonds are left open, so it does not depend
on the Kekulé form or on the aromaticity model.
"""

import math
from collections.abc import Sequence

from rdkit import Chem

# A pattern that lists hydrogens matches once for each way to swap them, and toolkits try them all.
_MOST_SWAPS = 100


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
    return str(
        Chem.MolFragmentToSmiles(
            molecule, shown, atomSymbols=symbols, bondSymbols=bonds, isomericSmiles=False
        )
    )


def charge_groups(molecule: Chem.Mol) -> list[list[int]]:
    """Splits a molecule's atoms into groups that can each be tagged in one quick pattern."""
    heavy = [atom for atom in molecule.GetAtoms() if atom.GetAtomicNum() > 1]
    groups, swaps = [[atom.GetIdx() for atom in heavy]], 1
    for atom in heavy:
        hydrogens = [n.GetIdx() for n in atom.GetNeighbors() if n.GetAtomicNum() == 1]
        if swaps * math.factorial(len(hydrogens)) > _MOST_SWAPS:
            groups.append([])
            swaps = 1
        groups[-1] += hydrogens
        swaps *= math.factorial(len(hydrogens))
    return groups
