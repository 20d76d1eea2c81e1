"""Redundant internal coordinates, scaled so that a rough model Hessian becomes the identity."""

import functools
import itertools
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from openff_ani.geometry import Floats, Indices, angles, cartesian_axes, dihedrals, distances, wrap

# Typical force constants, in kcal/mol/Å² or kcal/mol/rad². They only set the speed of convergence.
_BOND, _ANGLE, _LINEAR_BEND = 750.0, 110.0, 25.0
_TURN_STIFF, _TURN_FREE = 45.0, 9.0  # shared among the dihedrals about one bond
_CARTESIAN = 0.02  # pins down rigid motion, and rotation about linear groups
_LINEAR_ABOVE = np.radians(155)
# An angle has no derivative at 180°, so there the middle atom's offset stands in for it.
_OFFSET = np.array([1.0, -2.0, 1.0])

_pairs = functools.cache(np.triu_indices)


def chains(bonds: Indices) -> tuple[Indices, Indices]:
    """Lists every ``(n_angles, 3)`` and ``(n_dihedrals, 4)`` path along some bonds, one way."""
    neighbours: dict[int, list[int]] = {}
    for i, j in bonds.tolist():
        neighbours.setdefault(i, []).append(j)
        neighbours.setdefault(j, []).append(i)
    triples = [
        (a, b, c) for b, ends in neighbours.items() for a, c in itertools.combinations(ends, 2)
    ]
    quartets = [
        (a, b, c, d)
        for b, c in bonds.tolist()
        for a, d in itertools.product(neighbours[b], neighbours[c])
        if len({a, b, c, d}) == 4
    ]
    return np.array(triples, np.intp).reshape(-1, 3), np.array(quartets, np.intp).reshape(-1, 4)


class InternalCoordinates:
    """The dihedrals, angles, bonds and weakly held positions of one molecule.

    Attributes:
        dihedrals: ``(n_dihedrals, 4)`` atoms. They come first among the coordinates, and start
            with the held ones.
        scales: The square root of each coordinate's force constant.
    """

    def __init__(
        self,
        bonds: Indices,
        coordinates: Floats,
        held: Indices,
        held_stiffness: float,
        tethers: Floats,
    ) -> None:
        """Chooses the coordinates.

        Args:
            bonds: ``(n_bonds, 2)`` atoms.
            coordinates: ``(n_conformers, n_atoms, 3)`` in Å. The first shows the linear groups.
            held: ``(n_held, 4)`` atoms of restrained dihedrals.
            held_stiffness: Their force constant.
            tethers: ``(n_atoms,)`` force constants of position restraints.
        """
        geometry, (triples, quartets) = coordinates[0], chains(bonds)
        is_linear = angles(geometry[None], triples)[0][0] > _LINEAR_ABOVE
        quartets = quartets[~np.isin(quartets[:, 1:3], triples[is_linear, 1]).any(1)]
        self.dihedrals = np.concatenate([held, quartets])
        self._angles, self._bonds = triples[~is_linear], bonds
        self._bends = (3 * triples[is_linear, None] + np.arange(3)[:, None]).reshape(-1, 3)

        degrees = np.bincount(bonds.ravel(), minlength=len(geometry))[quartets[:, 1:3]]
        axis_lengths = distances(geometry[None], quartets[:, 1:3])[0][0]
        is_stiff = (degrees.max(1, initial=0) < 4) & (axis_lengths < 1.43)
        stiffness = [
            np.full(len(held), held_stiffness),
            np.where(is_stiff, _TURN_STIFF, _TURN_FREE) / (degrees - 1).prod(1),
            np.full(len(self._angles), _ANGLE),
            np.full(len(bonds), _BOND),
            np.full(len(self._bends), _LINEAR_BEND),
            np.repeat(tethers + _CARTESIAN, 3),
        ]
        self.scales = np.sqrt(np.concatenate(stiffness))

        # The Jacobian is sparse: each coordinate depends on a few axes, the same in any conformer.
        axes = [*map(cartesian_axes, (self.dihedrals, self._angles, bonds)), self._bends]
        axes.append(np.arange(geometry.size)[:, None])
        widths = np.concatenate([np.full(len(kind), kind.shape[1]) for kind in axes])
        columns = np.concatenate([kind.ravel() for kind in axes])
        self._size, self._entry_scales = geometry.size, self.scales.repeat(widths)
        self._constants = np.append(np.tile(_OFFSET, len(self._bends)), np.ones(geometry.size))
        self._columns = columns + geometry.size * np.arange(len(coordinates))[:, None]
        self._row_starts = np.append(0, np.tile(widths, len(coordinates)).cumsum())
        entries = np.split(np.arange(len(columns)), np.cumsum([kind.size for kind in axes[:-1]]))
        self._first, self._second = np.hstack(
            [
                own.reshape(kind.shape).T[np.array(_pairs(kind.shape[1]))].reshape(2, -1)
                for own, kind in zip(entries, axes, strict=True)
            ]
        )
        ends = columns[self._first], columns[self._second]
        self._cells = np.maximum(*ends) * geometry.size + np.minimum(*ends)

    def measure(self, coordinates: Floats) -> Floats:
        """Returns the ``(n_conformers, n_internals)`` unscaled values."""
        return self._join(coordinates, self._terms(coordinates))

    def linearise(self, coordinates: Floats) -> tuple[Floats, Floats]:
        """Returns those, and the ``(n_conformers, n_entries)`` entries of the scaled Jacobian."""
        n, terms = len(coordinates), self._terms(coordinates)
        entries = [
            *(slopes.reshape(n, -1) for _, slopes in terms),
            self._constants[None].repeat(n, 0),
        ]
        return self._join(coordinates, terms), np.concatenate(entries, 1) * self._entry_scales

    def jacobian(self, entries: Floats) -> Any:
        """Returns a sparse matrix with a block for each conformer."""
        n, n_rows = len(entries), len(entries) * len(self.scales)
        arrays = (entries.ravel(), self._columns[:n].ravel(), self._row_starts[: n_rows + 1])
        return sparse.csr_array(arrays, shape=(n_rows, n * self._size))

    def factorise(self, entries: Floats) -> Floats:
        """Returns the upper Cholesky factor of one conformer's model Hessian."""
        products = entries.take(self._first) * entries.take(self._second)
        lower = np.bincount(self._cells, products, self._size**2).reshape(self._size, -1)
        return np.asarray(lapack.dpotrf(lower.T, clean=False, overwrite_a=True)[0])

    def subtract(self, first: Floats, second: Floats) -> Floats:
        """Returns the scaled difference of two sets of values, the short way round."""
        difference = first - second
        difference[:, : len(self.dihedrals)] = wrap(difference[:, : len(self.dihedrals)])
        return difference * self.scales

    def _join(self, coordinates: Floats, terms: list[tuple[Floats, Floats]]) -> Floats:
        flat = coordinates.reshape(len(coordinates), -1)
        linear = (flat[:, self._bends] @ _OFFSET, flat)
        return np.concatenate([*(values for values, _ in terms), *linear], axis=1)

    def _terms(self, coordinates: Floats) -> list[tuple[Floats, Floats]]:
        kinds = ((dihedrals, self.dihedrals), (angles, self._angles), (distances, self._bonds))
        return [function(coordinates, atoms) for function, atoms in kinds]
