"""Redundant internal coordinates, scaled so that a rough model Hessian becomes the identity."""

import itertools

import numpy as np

from openff_ani.geometry import Floats, Indices, angles, dihedrals, distances, wrap

# Typical force constants, in kcal/mol/Å² or kcal/mol/rad². They only set the speed of convergence.
_BOND, _ANGLE, _LINEAR_BEND = 750.0, 110.0, 25.0
_TURN_STIFF, _TURN_FREE = 45.0, 9.0  # shared among the dihedrals about one bond
_CARTESIAN = 0.02  # pins down rigid motion, and rotation about linear groups
_LINEAR_ABOVE = np.radians(155)

_Terms = list[tuple[Floats, Floats, Indices]]  # the values, derivatives and atoms of each kind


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
        geometry: Floats,
        held: Indices,
        held_stiffness: float,
        tethers: Floats,
    ) -> None:
        """Chooses the coordinates.

        Args:
            bonds: ``(n_bonds, 2)`` atoms.
            geometry: An ``(n_atoms, 3)`` conformer in Å, which shows the linear groups.
            held: ``(n_held, 4)`` atoms of restrained dihedrals.
            held_stiffness: Their force constant.
            tethers: ``(n_atoms,)`` force constants of position restraints.
        """
        triples, quartets = chains(bonds)
        is_linear = angles(geometry[None], triples)[0][0] > _LINEAR_ABOVE
        quartets = quartets[~np.isin(quartets[:, 1:3], triples[is_linear, 1]).any(1)]
        self.dihedrals = np.concatenate([held, quartets])
        self._angles, self._bonds = triples[~is_linear], bonds

        # An angle has no derivative at 180°, so there the middle atom's offset stands in for it.
        identity = np.eye(len(geometry))
        a, b, c = triples[is_linear].T
        mixing = np.concatenate([identity[a] - 2 * identity[b] + identity[c], identity])
        self._linear_map = np.kron(mixing, np.eye(3))

        degrees = np.bincount(bonds.ravel(), minlength=len(geometry))[quartets[:, 1:3]]
        axis_lengths = distances(geometry[None], quartets[:, 1:3])[0][0]
        is_stiff = (degrees.max(1, initial=0) < 4) & (axis_lengths < 1.43)
        stiffness = [
            np.full(len(held), held_stiffness),
            np.where(is_stiff, _TURN_STIFF, _TURN_FREE) / (degrees - 1).prod(1),
            np.full(len(self._angles), _ANGLE),
            np.full(len(bonds), _BOND),
            np.full(3 * len(b), _LINEAR_BEND),
            np.repeat(tethers + _CARTESIAN, 3),
        ]
        self.scales = np.sqrt(np.concatenate(stiffness))

    def measure(self, coordinates: Floats) -> Floats:
        """Returns the ``(n_conformers, n_internals)`` unscaled values."""
        return self._join(coordinates, self._terms(coordinates))

    def linearise(self, coordinates: Floats) -> tuple[Floats, Floats]:
        """Returns those, and the ``(n_conformers, n_internals, 3 n_atoms)`` scaled derivatives."""
        result = np.zeros((len(coordinates), len(self.scales), *coordinates.shape[1:]))
        start, terms = 0, self._terms(coordinates)
        for _, slopes, atoms in terms:
            rows = start + np.arange(len(atoms))[:, None]
            result[:, rows, atoms] = slopes * self.scales[rows, None]
            start += len(atoms)
        result = result.reshape(len(coordinates), len(self.scales), -1)
        result[:, start:] = self._linear_map * self.scales[start:, None]
        return self._join(coordinates, terms), result

    def subtract(self, first: Floats, second: Floats) -> Floats:
        """Returns the scaled difference of two sets of values, the short way round."""
        difference = first - second
        difference[:, : len(self.dihedrals)] = wrap(difference[:, : len(self.dihedrals)])
        return difference * self.scales

    def _join(self, coordinates: Floats, terms: _Terms) -> Floats:
        linear = coordinates.reshape(len(coordinates), -1) @ self._linear_map.T
        return np.concatenate([*(values for values, _, _ in terms), linear], axis=1)

    def _terms(self, coordinates: Floats) -> _Terms:
        kinds = ((dihedrals, self.dihedrals), (angles, self._angles), (distances, self._bonds))
        return [(*function(coordinates, atoms), atoms) for function, atoms in kinds]
