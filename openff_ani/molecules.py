"""What the numerical code needs to know of an OpenFF or RDKit molecule."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from rdkit import Chem
from rdkit.Chem import rdDistGeom, rdForceFieldHelpers, rdMolDescriptors

from openff_ani.errors import UnsupportedSystemError
from openff_ani.geometry import Floats, Indices

if TYPE_CHECKING:
    from openff.toolkit import Molecule


def as_rdkit(molecule: Molecule | Chem.Mol, charge: int = 0) -> Chem.Mol:
    """Returns an RDKit copy of a molecule, which must have a net charge and all its hydrogens."""
    molecule = Chem.Mol(molecule) if isinstance(molecule, Chem.Mol) else molecule.to_rdkit()
    for atom in molecule.GetAtoms():
        name = f"atom {atom.GetIdx() + 1} ({atom.GetSymbol()})"
        if atom.GetTotalNumHs():
            raise ValueError(f"{name} has implicit hydrogens. Add them with Chem.AddHs.")
        if atom.GetNumRadicalElectrons():
            raise UnsupportedSystemError(f"{name} is a radical, which ANI models do not cover.")
    if (found := Chem.GetFormalCharge(molecule)) != charge:
        wanted = f"is set up for {charge:+d}" if charge else "knows only neutral molecules"
        raise UnsupportedSystemError(f"the net charge is {found:+d}, and the model {wanted}.")
    return molecule


def atomic_numbers(molecule: Chem.Mol) -> Indices:
    """Returns each atom's element."""
    return np.array([atom.GetAtomicNum() for atom in molecule.GetAtoms()], dtype=np.intp)


def bond_indices(molecule: Chem.Mol) -> Indices:
    """Returns the ``(n_bonds, 2)`` bonded atoms."""
    return np.argwhere(np.triu(Chem.GetAdjacencyMatrix(molecule)))


def atom_label(molecule: Chem.Mol, index: int) -> str:
    """Names an atom by its element and its number in the input, counting from 1."""
    return f"{molecule.GetAtomWithIdx(index).GetSymbol()}{index + 1}"


def is_linear(atom: Chem.Atom) -> bool:
    """Whether an atom's two bonds lie on a line, so that no dihedral passes through it."""
    return bool(atom.GetDegree() == 2 and atom.GetHybridization() == Chem.HybridizationType.SP)


def embed(molecule: Chem.Mol, n_conformers: int, seed: int) -> Chem.Mol:
    """Returns a copy of a molecule with up to so many new conformers.

    Raises:
        ValueError: If RDKit finds none.
    """
    molecule = Chem.Mol(molecule)
    options = rdDistGeom.ETKDGv3()
    options.randomSeed = seed
    options.maxIterations = 100  # ten fail on some ordinary drugs
    if not rdDistGeom.EmbedMultipleConfs(molecule, n_conformers, options):
        raise ValueError("RDKit could not make a conformer; check the stereochemistry.")
    return molecule


def starting_conformer(molecule: Chem.Mol) -> Floats:
    """Returns a molecule's own 3D conformer, or else the best of a seeded MMFF search."""
    if molecule.GetNumConformers():
        positions = np.asarray(molecule.GetConformer().GetPositions())
        if molecule.GetConformer().Is3D() and positions[:, 2].any():
            return positions
    n_rotors = rdMolDescriptors.CalcNumRotatableBonds(molecule)
    molecule = embed(molecule, min(4 + 3 * n_rotors, 16), seed=1)
    results = rdForceFieldHelpers.MMFFOptimizeMoleculeConfs(molecule, mmffVariant="MMFF94s")
    return np.asarray(molecule.GetConformer(int(np.argmin(np.array(results)[:, 1]))).GetPositions())
