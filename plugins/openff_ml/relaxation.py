"""Relaxes a reference's geometries under a force field, as torsion profiles are compared."""

from dataclasses import dataclass

from openff_ani.geometry import Floats, Indices
from openff_ani.minimise import minimise
from openff_ml import __version__
from openff_ml.mm import MMSystem
from openff_ml.storage import Arrays

_TETHER = 1.0  # kcal/mol/Å² on heavy atoms, which keeps MM in the reference's basin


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
