"""Picks conformers with the electrostatically least-interacting functional groups (ELF)."""

import numpy as np
from numpy.typing import NDArray
from rdkit import Chem
from rdkit.Chem import (
    rdDistGeom,
    rdForceFieldHelpers,
    rdMolAlign,
    rdMolDescriptors,
    rdMolTransforms,
    rdPartialCharges,
)

_MOST_CANDIDATES = 10  # for each conformer that is asked for
_DISTINCT_ABOVE = 0.05  # Å RMSD
_BONDED_BELOW = 1.3  # times the sum of covalent radii
_ACID = Chem.MolFromSmarts("O=C-O-[#1]")
_DONOR, _ACCEPTOR = Chem.MolFromSmarts("[#7,#8]-[#1]"), Chem.MolFromSmarts("[#7,#8]")


def elf_conformers(molecule: Chem.Mol, n_conformers: int, seed: int = 1) -> NDArray[np.float64]:
    """Returns up to ``(n_conformers, n_atoms, 3)`` distinct MMFF94s minima in Å.

    They are the candidates most free of internal hydrogen bonds and salt bridges, which would
    polarise the charges toward the gas phase.

    Raises:
        ValueError: If RDKit cannot embed the molecule.
    """
    molecule = Chem.Mol(molecule)
    for atom in molecule.GetAtoms():
        if atom.GetDegree() == 6:  # RDKit builds an octahedron only if told of one
            atom.SetChiralTag(Chem.ChiralType.CHI_OCTAHEDRAL)
            atom.SetUnsignedProp("_chiralPermutation", 1)
    options = rdDistGeom.ETKDGv3()
    options.randomSeed = seed
    options.maxIterations = 20
    n_candidates = min(1 + 2 * rdMolDescriptors.CalcNumRotatableBonds(molecule), _MOST_CANDIDATES)
    if not rdDistGeom.EmbedMultipleConfs(molecule, n_candidates * n_conformers, options):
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
        mmff.SetMMFFEleTerm(False)
    i, j = np.nonzero(np.triu(Chem.GetDistanceMatrix(molecule) > 2))
    positions = np.array([conformer.GetPositions() for conformer in conformers])
    products = np.nan_to_num(np.abs(np.take(charges, i) * np.take(charges, j)))
    interactions = (products / np.linalg.norm(positions[:, i] - positions[:, j], axis=2)).sum(1)

    chosen: list[int] = []
    for k in interactions.argsort(kind="stable")[:n_conformers].tolist():
        if mmff is not None:
            field = rdForceFieldHelpers.MMFFGetMoleculeForceField(molecule, mmff, confId=k)
            field.Minimize(maxIts=100)
        if all(rdMolAlign.AlignMol(molecule, molecule, k, n) > _DISTINCT_ABOVE for n in chosen):
            chosen.append(k)
    return np.array([conformers[k].GetPositions() for k in chosen])


def keeps_bonds(molecule: Chem.Mol, coordinates: NDArray[np.float64]) -> bool:
    """Whether an ``(n_atoms, 3)`` conformer in Å has the molecule's bonds, and no others."""
    table = Chem.GetPeriodicTable()
    radii = np.array([table.GetRcovalent(atom.GetAtomicNum()) for atom in molecule.GetAtoms()])
    distances = np.linalg.norm(coordinates[:, None] - coordinates, axis=2)
    is_close = distances < _BONDED_BELOW * (radii[:, None] + radii)
    steps = Chem.GetDistanceMatrix(molecule)
    # The diagonals of four-membered rings are as short as bonds, so 1-3 pairs are not judged.
    return bool(is_close[steps == 1].all() and not is_close[steps > 2].any())


def has_hydrogen_bond(molecule: Chem.Mol, coordinates: NDArray[np.float64]) -> bool:
    """Applies Baker and Hubbard's test: H···A is under 2.5 Å, and D-H···A is over 120°."""
    acceptors = coordinates[[i for (i,) in molecule.GetSubstructMatches(_ACCEPTOR)]]
    for donor, hydrogen in molecule.GetSubstructMatches(_DONOR):
        bond = coordinates[donor] - coordinates[hydrogen]
        contacts = acceptors - coordinates[hydrogen]
        lengths = np.linalg.norm(contacts, axis=1)
        if ((lengths < 2.5) & (contacts @ bond < -0.5 * lengths * np.linalg.norm(bond))).any():
            return True
    return False
