"""Picks the conformer with the electrostatically least-interacting functional groups (ELF)."""

import numpy as np
from numpy.typing import NDArray
from rdkit import Chem
from rdkit.Chem import (
    rdDistGeom,
    rdForceFieldHelpers,
    rdMolDescriptors,
    rdMolTransforms,
    rdPartialCharges,
)

_MOST_CANDIDATES = 10
_PUCKER = 0.15  # Å
_ARYL_AMINE = Chem.MolFromSmarts("[NX3+0](-c)(-[#1,CX4])-[#1,CX4]")
_ACID = Chem.MolFromSmarts("O=C-O-[#1]")


def elf_conformer(molecule: Chem.Mol, seed: int) -> NDArray[np.float64]:
    """Returns ``(n_atoms, 3)`` coordinates in Å without internal hydrogen bonds or salt bridges.

    Such contacts would polarise the charges toward one gas-phase conformer.

    Raises:
        ValueError: If RDKit cannot embed the molecule.
    """
    molecule = Chem.Mol(molecule)
    options = rdDistGeom.ETKDGv3()
    options.randomSeed = seed
    options.maxIterations = 20
    n_candidates = min(1 + 2 * rdMolDescriptors.CalcNumRotatableBonds(molecule), _MOST_CANDIDATES)
    if not rdDistGeom.EmbedMultipleConfs(molecule, n_candidates, options):
        raise ValueError("no conformer could be made")
    conformers = molecule.GetConformers()
    for conformer in conformers:
        for acid in molecule.GetSubstructMatches(_ACID):
            rdMolTransforms.SetDihedralDeg(conformer, *acid, 0.0)

    mmff = rdForceFieldHelpers.MMFFGetMoleculeProperties(Chem.Mol(molecule), "MMFF94s")
    if mmff is None:
        rdPartialCharges.ComputeGasteigerCharges(molecule)
        charges = [atom.GetDoubleProp("_GasteigerCharge") for atom in molecule.GetAtoms()]
    else:
        charges = [mmff.GetMMFFPartialCharge(i) for i in range(molecule.GetNumAtoms())]
    i, j = np.nonzero(np.triu(Chem.GetDistanceMatrix(molecule) > 2))
    positions = np.array([conformer.GetPositions() for conformer in conformers])
    products = np.nan_to_num(np.abs(np.take(charges, i) * np.take(charges, j)))
    interactions = (products / np.linalg.norm(positions[:, i] - positions[:, j], axis=2)).sum(1)
    best = conformers[int(interactions.argmin())]

    if mmff is not None:
        mmff.SetMMFFEleTerm(False)
        field = rdForceFieldHelpers.MMFFGetMoleculeForceField(molecule, mmff, confId=best.GetId())
        field.Minimize(maxIts=100)
    coordinates = np.asarray(best.GetPositions())
    # MMFF94s makes anilines flat, a saddle point on which the AM1 optimisation would stop.
    for nitrogen, *others in molecule.GetSubstructMatches(_ARYL_AMINE):
        normal = np.cross(*(coordinates[others[1:]] - coordinates[others[0]]))
        side = np.copysign(1, normal @ (coordinates[nitrogen] - coordinates[others[0]]))
        coordinates[nitrogen] += _PUCKER * side * normal / np.linalg.norm(normal)
    return coordinates
