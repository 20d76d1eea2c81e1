"""Distances, angles and dihedrals, with their derivatives.

Each function takes ``(n_conformers, n_atoms, 3)`` coordinates and ``(n_terms, k)`` atom indices,
and returns ``(n_conformers, n_terms)`` values and ``(n_conformers, n_terms, k, 3)`` derivatives.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from rdkit import Chem

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]

BONDED_BELOW = 1.25  # times the sum of covalent radii
_TINY = 1e-12  # keeps derivatives finite where atoms lie on a line


def distances(coordinates: Floats, atoms: Indices) -> tuple[Floats, Floats]:
    """Measures the distances between pairs of atoms."""
    vectors = coordinates[:, atoms[:, 0]] - coordinates[:, atoms[:, 1]]
    lengths = np.sqrt(_dot(vectors, vectors))
    units = vectors / lengths
    return lengths[..., 0], np.stack([units, -units], axis=2)


def angles(coordinates: Floats, atoms: Indices) -> tuple[Floats, Floats]:
    """Measures the angles at the middle of triples of atoms, in radians."""
    a, b, c = (coordinates[:, column] for column in atoms.T)
    u, v = a - b, c - b
    normal = _cross(u, v)
    area = np.sqrt(_dot(normal, normal))
    normal /= area + _TINY
    by_a, by_c = _cross(u, normal) / _dot(u, u), _cross(normal, v) / _dot(v, v)
    return np.arctan2(area, _dot(u, v))[..., 0], np.stack([by_a, -by_a - by_c, by_c], axis=2)


def dihedrals(coordinates: Floats, atoms: Indices) -> tuple[Floats, Floats]:
    """Measures dihedral angles in radians, with IUPAC's sign."""
    a, b, c, d = (coordinates[:, column] for column in atoms.T)
    u, axis, v = b - a, c - b, d - c
    near, far = _cross(u, axis), _cross(axis, v)
    squared = _dot(axis, axis)
    length = np.sqrt(squared)
    values = np.arctan2(length * _dot(u, far), _dot(near, far))
    by_a = near * (-length / (_dot(near, near) + _TINY))
    by_d = far * (length / (_dot(far, far) + _TINY))
    shift = by_d * (_dot(v, axis) / squared) - by_a * (_dot(u, axis) / squared)
    return values[..., 0], np.stack([by_a, shift - by_a, -shift - by_d, by_d], axis=2)


def wrap(radians: Floats) -> Floats:
    """Moves angles by whole turns to between -π and π."""
    return radians - 2 * np.pi * np.rint(radians / (2 * np.pi))


def guess_bonds(numbers: ArrayLike, coordinates: ArrayLike) -> Indices:
    """Lists the ``(n_bonds, 2)`` atoms of one conformer that are close enough to be bonded."""
    table = Chem.GetPeriodicTable()
    radii = np.array([table.GetRcovalent(number) for number in np.asarray(numbers).tolist()])
    positions = np.asarray(coordinates)
    lengths = np.linalg.norm(positions[:, None] - positions, axis=2)
    return np.argwhere(np.triu(lengths < BONDED_BELOW * (radii[:, None] + radii), 1))


def _dot(u: Floats, v: Floats) -> Floats:
    return np.asarray(np.einsum("...i,...i->...", u, v))[..., None]


def _cross(u: Floats, v: Floats) -> Floats:
    # Twice as fast as np.cross on small arrays.
    result = np.empty_like(u)
    for i, j, k in ((0, 1, 2), (1, 2, 0), (2, 0, 1)):
        result[..., i] = u[..., j] * v[..., k] - u[..., k] * v[..., j]
    return result
