"""AM1 charges from MOPAC."""

import numpy as np
from numpy.typing import NDArray
from rdkit import Chem

from openff_gnncharges.mopac import run_mopac
from openff_gnncharges.training.conformers import elf_conformers, keeps_bonds
from openff_gnncharges.training.symmetry import symmetrise, symmetry_classes

# GNORM=5 costs twice as much, and is no nearer to OpenEye's charges, whose geometry is restrained.
_KEYWORDS = "AM1 GNORM=10 CYCLES=150"
_PUCKER = 0.15  # Å
_ARYL_AMINE = Chem.MolFromSmarts("[NX3+0](-c)(-[#1,CX4])-[#1,CX4]")


def am1_charges(molecule: Chem.Mol, n_conformers: int = 1) -> NDArray[np.float64]:
    """Returns symmetrised AM1 charges, ``(n_atoms,)`` in e, averaged over ELF conformers.

    Args:
        molecule: A molecule with explicit hydrogens.
        n_conformers: The most conformers to optimise.

    Raises:
        ValueError: If the calculation fails, or makes or breaks a bond in every conformer.
    """
    results = [optimise(molecule, x) for x in elf_conformers(molecule, n_conformers)]
    intact = [charges for charges, coordinates in results if keeps_bonds(molecule, coordinates)]
    if not intact:
        raise ValueError("the AM1 optimisation changed the bonds")
    return symmetrise(symmetry_classes(molecule), np.mean(intact, axis=0))


def optimise(
    molecule: Chem.Mol, coordinates: NDArray[np.float64]
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Returns the charges in e, and the coordinates in Å, at the AM1 minimum near a conformer."""
    coordinates = coordinates.copy()
    # MMFF94s makes anilines flat, a saddle point on which the optimisation would stop.
    for nitrogen, *others in molecule.GetSubstructMatches(_ARYL_AMINE):
        normal = np.cross(*(coordinates[others[1:]] - coordinates[others[0]]))
        side = np.copysign(1, normal @ (coordinates[nitrogen] - coordinates[others[0]]))
        coordinates[nitrogen] += _PUCKER * side * normal / np.linalg.norm(normal)
    symbols = [atom.GetSymbol() for atom in molecule.GetAtoms()]
    keywords = f"{_KEYWORDS} CHARGE={Chem.GetFormalCharge(molecule)}"
    charges, optimised = run_mopac(keywords, symbols, coordinates, "ATOM_CHARGES", "ATOM_X_OPT")
    return charges, optimised.reshape(-1, 3)
