"""Finds the atoms that must share a charge."""

import numpy as np
from numpy.typing import NDArray
from rdkit import Chem


def symmetry_classes(molecule: Chem.Mol) -> NDArray[np.intp]:
    """Numbers atoms alike if they differ only in how bond orders and charges were drawn."""
    skeleton = Chem.RWMol(molecule)
    for atom in skeleton.GetAtoms():
        atom.SetFormalCharge(0)
        atom.SetIsAromatic(False)
        atom.SetNoImplicit(True)
        atom.SetAtomMapNum(0)
    for bond in skeleton.GetBonds():
        bond.SetBondType(Chem.BondType.SINGLE)
        bond.SetIsAromatic(False)
    ranks = Chem.CanonicalRankAtoms(
        skeleton, breakTies=False, includeChirality=False, includeIsotopes=False
    )
    return np.unique(list(ranks), return_inverse=True)[1]


def symmetrise(classes: NDArray[np.intp], charges: NDArray[np.float64]) -> NDArray[np.float64]:
    """Averages charges within each of the `symmetry_classes`."""
    return np.asarray((np.bincount(classes, charges) / np.bincount(classes))[classes])
