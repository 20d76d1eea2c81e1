"""Electrostatic potentials (ESPs) on grids, and how well point charges reproduce them."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

Floats = NDArray[np.float64]

ANGSTROM_PER_BOHR = 0.529177210903
KCAL_PER_HARTREE = 627.509474
COULOMB = KCAL_PER_HARTREE * ANGSTROM_PER_BOHR  # kcal Å/mol/e²

# Bondi's radii and the Merz-Singh-Kollman shells, at one point per Å², as OpenFF Recharge has them.
_RADII = {1: 1.2, 6: 1.7, 7: 1.55, 8: 1.52, 9: 1.47, 15: 1.8, 16: 1.8, 17: 1.75, 35: 1.85, 53: 1.98}
_SHELLS = (1.4, 1.6, 1.8, 2.0)


class Esp(NamedTuple):
    """One conformer's potential.

    Attributes:
        coordinates: ``(n_atoms, 3)`` in Å.
        grid: ``(n_points, 3)`` in Å.
        values: ``(n_points,)`` in kcal/mol/e.
    """

    coordinates: Floats
    grid: Floats
    values: Floats


class EspFit(NamedTuple):
    """All that a fit of point charges needs of a potential, at a hundredth of its size.

    The mean square error of any charges ``q`` is ``floor² + (q - best) @ metric @ (q - best)``.

    Attributes:
        best: ``(n_atoms,)`` least-squares charges in e, with no restraint and a free total.
        floor: Their RMSE in kcal/mol/e.
        metric: ``(n_atoms, n_atoms)``.
        n_points: The size of the grid.
    """

    best: Floats
    floor: float
    metric: Floats
    n_points: int

    def rmse(self, charges: Floats) -> float:
        """Returns the error of some charges over the grid, in kcal/mol/e."""
        offset = charges - self.best
        return float(np.sqrt(self.floor**2 + offset @ self.metric @ offset))

    def constrained(self, total: float) -> Floats:
        """Returns the least-squares charges that have a given sum, in e."""
        direction = np.linalg.solve(self.metric, np.ones(len(self.best)))
        return np.asarray(self.best + direction * (total - self.best.sum()) / direction.sum())


def make_grid(numbers: Sequence[int], coordinates: Floats) -> Floats:
    """Returns ``(n_points, 3)`` points in Å on four surfaces around a conformer."""
    shells = []
    for scale in _SHELLS:
        radii = [scale * _RADII[number] for number in numbers]
        points = np.concatenate([x + _sphere(r) for x, r in zip(coordinates, radii, strict=True)])
        shells.append(points[(cdist(points, coordinates) > np.subtract(radii, 1e-6)).all(1)])
    return np.concatenate(shells)


def fit_esp(conformers: Sequence[Esp]) -> EspFit:
    """Condenses the potentials of one or more conformers of a molecule."""
    design = np.concatenate([design_matrix(esp.coordinates, esp.grid) for esp in conformers])
    values = np.concatenate([esp.values for esp in conformers])
    best = np.linalg.lstsq(design, values, rcond=None)[0]
    floor = float(np.sqrt(np.mean((design @ best - values) ** 2)))
    return EspFit(best, floor, design.T @ design / len(design), len(design))


def design_matrix(coordinates: Floats, grid: Floats) -> Floats:
    """Returns the ``(n_points, n_atoms)`` potential of a unit charge on each atom."""
    return np.asarray(COULOMB / cdist(grid, coordinates))


@functools.cache
def _sphere(radius: float) -> Floats:
    """Spreads points evenly over a sphere, along a golden spiral."""
    steps = np.arange(round(4 * np.pi * radius**2)) + 0.5
    heights, turns = 1 - 2 * steps / len(steps), np.pi * (1 + 5**0.5) * steps
    widths = np.sqrt(1 - heights**2)
    return radius * np.stack([widths * np.cos(turns), widths * np.sin(turns), heights], axis=1)
