"""Relaxes a reference's geometries under a force field, as torsion profiles are compared."""

from dataclasses import dataclass

import numpy as np

from openff_ani.geometry import Floats, Indices
from openff_ani.minimise import minimise
from openff_ml import __version__
from openff_ml.mm import MMSystem
from openff_ml.storage import Arrays

_TETHER = 1.0  # kcal/mol/Å² on heavy atoms, which keeps MM in the reference's basin
_FIXED = 2e4  # kcal/mol/Å², which leaves an atom within 0.005 Å
_HALF_WEIGHT_AT = 10.0  # kcal/mol above the minimum


def scan_tethers(numbers: Indices, dihedral: tuple[int, ...]) -> Floats:
    """Returns the restraints of ForceBalance's profiles, which fix the dihedral's four atoms."""
    tethers = np.where(numbers > 1, _TETHER, 0.0)
    tethers[list(dihedral)] = _FIXED
    return tethers


def profile_weights(energies: Floats) -> Floats:
    """Returns weights that play down the high points of a reference profile."""
    return 1 / (1 + ((energies - energies.min()) / _HALF_WEIGHT_AT) ** 2)


@dataclass(frozen=True)
class Relax:
    """Minimises the ``(n_points, n_atoms, 3)`` coordinates of a scan, holding its dihedral."""

    system: MMSystem
    numbers: Indices
    bonds: Indices
    dihedral: tuple[int, ...]
    coordinates: Floats
    version: str = __version__

    def run(self) -> Arrays:
        """Returns the fields of `Minima`."""
        tethers = _TETHER * (self.numbers > 1)
        return minimise(
            self.system.evaluate, self.coordinates, self.bonds, held=self.dihedral, tethers=tethers
        )._asdict()
