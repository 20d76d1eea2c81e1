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
_NEXT = np.array([1, 2, 0])


def distances(coordinates: Floats, atoms: Indices) -> tuple[Floats, Floats]:
    """Measures the distances between pairs of atoms."""
    a, b = _gather(coordinates, atoms)
    vectors = a - b
    lengths = np.sqrt(_dot(vectors, vectors))
    units = vectors / lengths
    return _arrange(lengths, units, -units)


def angles(coordinates: Floats, atoms: Indices) -> tuple[Floats, Floats]:
    """Measures the angles at the middle of triples of atoms, in radians."""
    a, b, c = _gather(coordinates, atoms)
    u, v = a - b, c - b
    normal = _cross(u, v)
    area = np.sqrt(_dot(normal, normal))
    normal /= area + _TINY
    by_a, by_c = _cross(u, normal) / _dot(u, u), _cross(normal, v) / _dot(v, v)
    return _arrange(np.arctan2(area, _dot(u, v)), by_a, -by_a - by_c, by_c)


def dihedrals(coordinates: Floats, atoms: Indices) -> tuple[Floats, Floats]:
    """Measures dihedral angles in radians, with IUPAC's sign."""
    a, b, c, d = _gather(coordinates, atoms)
    u, axis, v = b - a, c - b, d - c
    near, far = _cross(u, axis), _cross(axis, v)
    squared = _dot(axis, axis)
    length = np.sqrt(squared)
    values = np.arctan2(length * _dot(u, far), _dot(near, far))
    by_a = near * (-length / (_dot(near, near) + _TINY))
    by_d = far * (length / (_dot(far, far) + _TINY))
    shift = by_d * (_dot(v, axis) / squared) - by_a * (_dot(u, axis) / squared)
    return _arrange(values, by_a, shift - by_a, -shift - by_d, by_d)


def cartesian_axes(atoms: Indices) -> Indices:
    """Returns where the x, y and z of each term's atoms are in a flattened conformer."""
    return (3 * atoms[:, :, None] + np.arange(3)).reshape(-1, 3 * atoms.shape[1])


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


def _gather(coordinates: Floats, atoms: Indices) -> Floats:
    """Returns ``(k, 3, n_terms, n_conformers)`` positions. NumPy is slow along a last axis of 3."""
    return coordinates.T.take(atoms.T, axis=1).swapaxes(0, 1)


def _arrange(values: Floats, *slopes: Floats) -> tuple[Floats, Floats]:
    return values.T, np.array(slopes).transpose(3, 2, 0, 1)


def _dot(u: Floats, v: Floats) -> Floats:
    return np.asarray(np.add.reduce(u * v))


def _cross(u: Floats, v: Floats) -> Floats:
    # Several times as fast as np.cross on small arrays.
    return (u * v.take(_NEXT, 0) - u.take(_NEXT, 0) * v).take(_NEXT, 0)
