"""Minimises many conformers of a molecule at once, on any energy surface.

It is L-BFGS in internal coordinates, which takes about a tenth of the steps that Cartesian L-BFGS
does, because rotors turn along arcs and stiff bonds no longer set the step.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.linalg import lapack

from openff_ani.geometry import Floats, Indices, dihedrals, wrap
from openff_ani.internals import InternalCoordinates

Surface = Callable[[Floats], tuple[Floats, Floats]]
"""Maps ``(n, n_atoms, 3)`` coordinates in Å to energies in kcal/mol and forces in kcal/mol/Å."""

_HOLD = 2e4  # kcal/mol/rad²; the steepest profiles pull a held dihedral off by 0.1°
_HISTORY = 12
_LARGEST_STEP = 0.5  # radians or Å, in any internal coordinate
_ENERGY_NOISE = 5e-4  # kcal/mol; about what single precision leaves
_WORST_NOISE, _SMALL_GAIN = 0.3, 0.1  # kcal/mol


class Minima(NamedTuple):
    """Coordinates in Å, energies without restraints in kcal/mol, and which of them converged."""

    coordinates: Floats
    energies: Floats
    converged: NDArray[np.bool_]


def minimise(
    surface: Surface,
    coordinates: Floats,
    bonds: Indices,
    *,
    held: ArrayLike = (),
    tethers: ArrayLike = 0.0,
    start: Floats | None = None,
    tolerance: float = 2e-3,
    max_steps: int = 100,
) -> Minima:
    """Minimises each conformer.

    Args:
        surface: The energy and forces.
        coordinates: ``(n_conformers, n_atoms, 3)`` starting points in Å.
        bonds: ``(n_bonds, 2)`` atoms.
        held: ``(n_held, 4)`` atoms of dihedrals that keep their starting values.
        tethers: Force constants, in kcal/mol/Å², of ½kr² restraints to the starting positions.
        start: A better guess to start from. Restraints still refer to ``coordinates``.
        tolerance: A conformer has converged when a step is expected to gain less, in kcal/mol.
        max_steps: The most evaluations of each conformer.
    """
    n, n_atoms, _ = coordinates.shape
    quartets = np.array(held, dtype=np.intp).reshape(-1, 4)
    springs = np.broadcast_to(np.asarray(tethers, dtype=np.float64), n_atoms)
    internals = InternalCoordinates(bonds, coordinates, quartets, _HOLD, springs)
    targets = dihedrals(coordinates, quartets)[0]

    def visit(x: Floats, which: Indices) -> _Points:
        energies, forces = surface(x)
        values, entries = internals.linearise(x)
        turns = wrap(values[:, : len(quartets)] - targets[which]) * np.sqrt(_HOLD)
        shifts = x - coordinates[which]
        pulls = springs[:, None] * shifts
        totals = energies + 0.5 * ((turns**2).sum(1) + (pulls * shifts).sum((1, 2)))
        factors = np.fromiter(map(internals.factorise, entries), object, len(x))
        jacobian, gradient = internals.jacobian(entries), (pulls - forces).ravel()
        if len(quartets):
            gradient += (
                np.pad(turns, ((0, 0), (0, values.shape[1] - len(quartets)))).ravel() @ jacobian
            )
        slopes = (jacobian @ _solve(factors, gradient)).reshape(values.shape)
        return _Points(x, energies, totals, values, slopes, entries, factors)

    best = visit(np.array(coordinates if start is None else start), np.arange(n))
    history = _History(n, len(internals.scales))
    limits, converged = np.full(n, _LARGEST_STEP), np.zeros(n, dtype=bool)
    active = np.arange(n)
    for _ in range(max_steps - 1):
        slopes = best.slopes[active]
        steps = history.direction(active, slopes)
        gains = 0.5 * np.maximum(-(steps * slopes).sum(1), (slopes**2).sum(1))
        converged[active] = gains < tolerance
        going = (gains >= tolerance) & (limits[active] > 1e-5)
        active, steps = active[going], steps[going]
        if not len(active):
            break
        here = _Points(*(field[active] for field in best))
        sizes = np.abs(steps / internals.scales)[:, : -3 * n_atoms].max(1, initial=1e-9)
        steps *= np.minimum(1, limits[active] / sizes)[:, None]

        trial = visit(_displace(internals, here, steps), active)
        moved = internals.subtract(trial.values, here.values)
        history.add(active, moved, trial.slopes - here.slopes)
        # Near a minimum, slopes judge a step better than noisy energies such as AIMNet2's.
        gain = -0.5 * ((trial.slopes + here.slopes) * moved).sum(1)
        noise = np.where((gain > 0) & (gain < _SMALL_GAIN), _WORST_NOISE, _ENERGY_NOISE)
        is_lower = trial.totals < here.totals + noise
        for field, new in zip(best, trial, strict=True):
            field[active[is_lower]] = new[is_lower]
        grown = np.minimum(2 * limits[active], _LARGEST_STEP)
        limits[active] = np.where(is_lower, grown, 0.4 * np.minimum(sizes, limits[active]))
    return Minima(best.coordinates, best.energies, converged)


class _Points(NamedTuple):
    coordinates: Floats
    energies: Floats
    totals: Floats  # with restraints
    values: Floats  # of the internal coordinates
    slopes: Floats  # by the scaled internal coordinates
    entries: Floats  # of the Jacobian
    factors: NDArray[Any]  # Cholesky's, as objects, which selecting conformers does not copy


class _History:
    """The latest steps and changes of slope of each conformer, newest first."""

    def __init__(self, n_conformers: int, n_internals: int) -> None:
        self._steps = np.zeros((_HISTORY, n_conformers, n_internals))
        self._changes = np.zeros_like(self._steps)
        self._weights = np.zeros((_HISTORY, n_conformers, 1))
        self._depth = 0

    def add(self, which: Indices, steps: Floats, changes: Floats) -> None:
        # Powell's damping keeps the Hessian positive on a barrier, and lengthens the next step.
        squared, curvature = (steps**2).sum(1) + 1e-30, (steps * changes).sum(1)
        changes = changes + (np.maximum(0.1 * squared - curvature, 0) / squared)[:, None] * steps
        weights = 1 / np.maximum(curvature, 0.1 * squared)[:, None]
        for store, new in (
            (self._steps, steps),
            (self._changes, changes),
            (self._weights, weights),
        ):
            store[1:, which] = store[:-1, which]
            store[0, which] = new
        self._depth = min(self._depth + 1, _HISTORY)

    def direction(self, which: Indices, slopes: Floats) -> Floats:
        stores = (self._steps, self._changes, self._weights)
        terms = list(zip(*(store[: self._depth, which] for store in stores), strict=True))
        result, factors = -slopes, []
        for step, change, weight in terms:
            factors.append(weight * (step * result).sum(1, keepdims=True))
            result -= factors[-1] * change
        for (step, change, weight), factor in zip(terms[::-1], factors[::-1], strict=True):
            result += step * (factor - weight * (change * result).sum(1, keepdims=True))
        return result


def _solve(factors: NDArray[Any], vectors: Floats) -> Floats:
    rows = vectors.reshape(len(factors), -1)
    return np.concatenate([lapack.dpotrs(f, v)[0] for f, v in zip(factors, rows, strict=True)])


def _displace(internals: InternalCoordinates, points: _Points, steps: Floats) -> Floats:
    """Finds the positions that best realise a step in scaled internal coordinates."""
    transposed = internals.jacobian(points.entries).T

    def solve(wanted: Floats) -> Floats:
        return _solve(points.factors, transposed @ wanted.ravel()).reshape(points.coordinates.shape)

    x = points.coordinates + solve(steps)
    for _ in range(2):
        x += solve(steps - internals.subtract(internals.measure(x), points.values))
    return x
