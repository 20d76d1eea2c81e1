"""How OpenMM ends a van der Waals term at the cutoff, and what it adds for the rest."""

import itertools
from typing import NamedTuple

import numpy as np
import openmm
from scipy.integrate import quad
from scipy.spatial import KDTree

from openff_ani.geometry import Floats, Indices
from openff_ml.simulation.systems import find_force

_IMAGES = np.array(list(itertools.product((-1, 0, 1), repeat=3)))


class Switch(NamedTuple):
    """The distances in nm between which a term falls smoothly to zero."""

    start: float
    end: float

    @classmethod
    def of(cls, system: openmm.System) -> "Switch":
        """Returns that of a system's `NonbondedForce`."""
        force = find_force(system, openmm.NonbondedForce)
        end = force.getCutoffDistance()._value
        return cls(
            force.getSwitchingDistance()._value if force.getUseSwitchingFunction() else end, end
        )

    def share(self, r: Floats) -> Floats:
        """Returns how much of a term is left at some distances."""
        t = np.clip((r - self.start) / max(self.end - self.start, 1e-9), 0, 1)
        return 1 - t**3 * (10 - 15 * t + 6 * t**2)

    def beyond(self, power: int) -> float:
        """Returns the integral over all space of the part of ``r ** -power`` that is cut off."""
        switched = quad(lambda r: (1 - self.share(r)) * r ** (2 - power), self.start, self.end)[0]
        return float(4 * np.pi * (switched + self.end ** (3 - power) / (power - 3)))


def close_pairs(
    first: Floats, second: Floats, edge: float, reach: float
) -> tuple[Indices, Indices, Floats]:
    """Lists pairs from two sets in a cubic box, and their distances. Each near image counts."""
    images = (second % edge + edge * _IMAGES[:, None]).reshape(-1, 3)
    near = np.flatnonzero((np.abs(images - edge / 2) < edge / 2 + reach).all(1))
    pairs = KDTree(first % edge).sparse_distance_matrix(
        KDTree(images[near]), reach, output_type="ndarray"
    )
    return pairs["i"], near[pairs["j"]] % len(second), pairs["v"]
