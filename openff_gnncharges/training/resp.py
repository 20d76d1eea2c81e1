"""Two-stage RESP charges (Bayly, Cieplak, Cornell and Kollman, 1993)."""

import numpy as np
from numpy.typing import NDArray
from rdkit import Chem

from openff_gnncharges.training.esp import KCAL_PER_HARTREE, EspFit, Floats
from openff_gnncharges.training.symmetry import symmetry_classes

_METHYL = Chem.MolFromSmarts("[#6X4;H2,H3,H4]-[#1]")
_STRENGTHS = (5e-4, 1e-3)  # of each stage's restraint on heavy atoms, in atomic units
_TIGHTNESS = 0.1  # e
_CONVERGED = 1e-6  # e


def resp_charges(molecule: Chem.Mol, fit: EspFit) -> Floats:
    """Returns ``(n_atoms,)`` charges in e that are equal on equivalent atoms.

    The hydrogens of methyl and methylene groups are free of each other in the first stage, and the
    second refits those groups alone.
    """
    classes = symmetry_classes(molecule)
    is_heavy = np.array([atom.GetAtomicNum() > 1 for atom in molecule.GetAtoms()])
    is_methyl = np.isin(np.arange(len(classes)), molecule.GetSubstructMatches(_METHYL))
    total = Chem.GetFormalCharge(molecule)
    loose = np.where(is_methyl & ~is_heavy, len(classes) + np.arange(len(classes)), classes)
    charges = _stage(fit, loose[:, None] == np.unique(loose), 0, total, is_heavy * _STRENGTHS[0])
    if not is_methyl.any():
        return charges
    groups = classes[:, None] == np.unique(classes[is_methyl])
    return _stage(fit, groups, charges * ~is_methyl, total, is_heavy * _STRENGTHS[1])


def _stage(
    fit: EspFit, groups: NDArray[np.bool_], fixed: Floats | int, total: int, strengths: Floats
) -> Floats:
    """Fits one charge for each column of ``groups``, on top of the fixed charges."""
    normal = groups.T @ fit.metric * (fit.n_points / KCAL_PER_HARTREE**2)
    system = np.zeros((groups.shape[1] + 1,) * 2)
    system[:-1, :-1] = normal @ groups
    system[-1, :-1] = system[:-1, -1] = groups.sum(0)
    targets = np.append(normal @ (fit.best - fixed), total - np.sum(fixed))
    charges: Floats = np.zeros(len(groups))
    for _ in range(500):
        # The hyperbolic restraint is a parabola whose stiffness follows the last charges.
        stiffness = np.append((strengths / np.hypot(charges, _TIGHTNESS)) @ groups, 0)
        values = np.linalg.solve(system + np.diag(stiffness), targets)[:-1]
        charges, previous = np.asarray(fixed + groups @ values, np.float64), charges
        if np.abs(charges - previous).max() < _CONVERGED:
            break
    return charges
