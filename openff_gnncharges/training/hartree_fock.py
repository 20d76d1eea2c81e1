"""HF/6-31G* potentials and forces from PySCF."""

from typing import Any

import numpy as np
from rdkit import Chem

from openff_gnncharges.training.esp import (
    ANGSTROM_PER_BOHR,
    KCAL_PER_HARTREE,
    Esp,
    Floats,
    make_grid,
)

_BASIS = {"default": "6-31g*", "I": "6-311g*"}  # 6-31G* ends at krypton
_CONVERGED = 1e-6  # hartree
_POINTS_PER_PASS = 200
_MEMORY_MB = 6000  # enough to keep the integrals of 40 atoms off the disk


def compute_esp(molecule: Chem.Mol, coordinates: Floats) -> Esp:
    """Returns the potential of a conformer, given in Å.

    Raises:
        ValueError: If the self-consistent field does not converge.
    """
    field = _solve(molecule, coordinates, _CONVERGED)
    system, density = field.mol, field.make_rdm1()
    grid = make_grid(system.atom_charges().tolist(), coordinates)
    values = []
    for points in np.array_split(grid / ANGSTROM_PER_BOHR, -(-len(grid) // _POINTS_PER_PASS)):
        distances = np.linalg.norm(points[:, None] - system.atom_coords(), axis=2)
        electrons = np.einsum("pij,ij->p", system.intor("int1e_grids", 1, 1, grids=points), density)
        values.append((system.atom_charges() / distances).sum(1) - electrons)
    return Esp(coordinates, grid, np.concatenate(values) * KCAL_PER_HARTREE)


def compute_forces(molecule: Chem.Mol, conformers: Floats) -> tuple[Floats, Floats]:
    """Returns energies in kcal/mol and forces in kcal/mol/Å, for a minimiser.

    Args:
        molecule: A molecule with explicit hydrogens.
        conformers: ``(n_conformers, n_atoms, 3)`` in Å.
    """
    fields = [_solve(molecule, x, _CONVERGED / 100) for x in conformers]
    gradients = np.array([field.nuc_grad_method().kernel() for field in fields])
    energies = np.array([field.e_tot for field in fields])
    return energies * KCAL_PER_HARTREE, gradients * (-KCAL_PER_HARTREE / ANGSTROM_PER_BOHR)


def _solve(molecule: Chem.Mol, coordinates: Floats, tolerance: float) -> Any:
    try:
        from pyscf import df, gto, scf
    except ModuleNotFoundError:
        raise ModuleNotFoundError(
            "ESP labels need PySCF: conda install -c conda-forge pyscf"
        ) from None
    symbols = [atom.GetSymbol() for atom in molecule.GetAtoms()]
    system = gto.M(
        atom=list(zip(symbols, coordinates.tolist(), strict=True)),
        basis={symbol: _BASIS.get(symbol, _BASIS["default"]) for symbol in symbols},
        charge=Chem.GetFormalCharge(molecule),
        cart=True,  # the basis is defined with six d functions
        verbose=0,
        max_memory=_MEMORY_MB,
    )
    # The usual fitting basis for iodine assumes a core potential, so it gets a generated one.
    fitting = {
        symbol: df.aug_etb(system, 2.5)[symbol]
        if symbol == "I"
        else gto.basis.load("def2-universal-jkfit", symbol)
        for symbol in set(symbols)
    }
    # Its highest angular momenta cost the most, and hardly move the potential.
    fitting = {
        symbol: [shell for shell in shells if shell[0] <= (1 if symbol == "H" else 3)]
        for symbol, shells in fitting.items()
    }
    field = scf.RHF(system).density_fit(auxbasis=fitting)
    field.conv_tol, field.chkfile = tolerance, None
    field.kernel()
    if not field.converged:
        raise ValueError("the Hartree-Fock calculation did not converge")
    return field
